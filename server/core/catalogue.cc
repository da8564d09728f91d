#include "server/core/catalogue.h"

#include <algorithm>

#include <absl/strings/str_split.h>

#include "server/core/probes.h"

namespace census {
namespace {

constexpr std::string_view kFingerprints =
#include "catalogue/fingerprints.tsv.inc"
    ;

constexpr std::string_view kSource =
#include "catalogue/references.py.inc"
    ;

std::vector<Reference> Parse() {
  std::vector<Reference> references;
  for (const std::string_view line : absl::StrSplit(kFingerprints, '\n')) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, '\t');
    if (std::ssize(fields) != 3 + std::ranges::distance(probes::OtherSizes())) continue;
    references.push_back({.name = fields[0],
                          .symbol = fields[1],
                          .family = fields[2],
                          .digests = {fields.begin() + 3, fields.end()}});
  }
  return references;
}

bool Matches(const v1::Member& member, const Reference& reference) {
  return reference.family == member.family() &&
         std::ranges::equal(probes::OtherSizes(), reference.digests,
                            [&](const Probe& sizes, std::string_view known) {
                              const auto own =
                                  std::ranges::find(member.probes(), sizes.name, &v1::Probe::name);
                              const bool both_ran = known != "-" && own != member.probes().end() &&
                                                    !own->digest().empty();
                              return !both_ran || own->digest() == known;
                            });
}

}  // namespace

std::span<const Reference> References() {
  static const std::vector<Reference> kReferences = Parse();
  return kReferences;
}

std::string_view ReferenceSource() { return kSource; }

std::string ReferenceOf(const v1::Member& member) {
  for (const Reference& reference : References()) {
    if (Matches(member, reference)) return std::string(reference.name);
  }
  return "";
}

}  // namespace census
