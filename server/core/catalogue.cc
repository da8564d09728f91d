#include "server/core/catalogue.h"

#include <vector>

#include <absl/strings/str_split.h>
#include <google/protobuf/json/json.h>

#include "server/core/distance.h"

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
    v1::Portrait portrait;
    if (fields.size() == 3 &&
        google::protobuf::json::JsonStringToMessage(fields[2], &portrait).ok())
      references.push_back({.name = fields[0], .symbol = fields[1], .portrait = portrait});
  }
  return references;
}

}  // namespace

std::span<const Reference> References() {
  static const std::vector<Reference> kReferences = Parse();
  return kReferences;
}

std::string_view ReferenceSource() { return kSource; }

const Reference* ReferenceFor(const v1::Portrait& portrait) {
  for (const Reference& reference : References()) {
    if (AgreesWhereItRuns(portrait, reference.portrait)) return &reference;
  }
  return nullptr;
}

}  // namespace census
