#include "server/core/catalogue.h"

#include <algorithm>
#include <vector>

#include <absl/strings/str_split.h>

#include "server/core/battery.h"

namespace census {
namespace {

// A line each: the name, the family, and a digest or "-" for each of the other sizes.
constexpr std::string_view kFingerprints =
#include "fingerprints.inc"
    ;

bool Matches(const v1::Member& member, const std::vector<std::string_view>& fields) {
  if (fields.size() != 2 + battery::kOtherSizes.size() || fields[1] != member.family())
    return false;
  for (size_t i = 2; const battery::OtherSizes& sizes : battery::kOtherSizes) {
    const std::string_view known = fields[i++];
    const auto own = std::ranges::find(member.probes(), sizes.name, &v1::Probe::name);
    const bool both_ran = known != "-" && own != member.probes().end() && !own->digest().empty();
    if (both_ran && own->digest() != known) return false;
  }
  return true;
}

}  // namespace

std::string ReferenceOf(const v1::Member& member) {
  for (const std::string_view line : absl::StrSplit(kFingerprints, '\n')) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, '\t');
    if (Matches(member, fields)) return std::string(fields[0]);
  }
  return "";
}

}  // namespace census
