// What a report and a page lead with: a census's families, what they compute, and its findings. As
// in phrases.h, the results are plain text. Pointers are into the census.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "census/v1/census.pb.h"

namespace census {

struct RankedFamily {
  const v1::Family* family;
  // From 1.
  int bucket;
  // First the one whose lines the description has.
  std::vector<const v1::Member*> members;
};

// Those of all buckets, largest first.
std::vector<RankedFamily> RankFamilies(const v1::Census& census);

// What most implementations compute, as a sentence.
std::string Answer(const v1::Census& census);

// Its description. One that an earlier release stored has only its reference, or else its id.
std::string NameOf(const v1::Family& family);
// The same for a member's family, but empty in place of the id.
std::string DescriptionOf(const v1::Member& member);

// "causal, residual, 288 weights without biases"
std::string TraitsText(const v1::Traits& traits);
// How it differs from its nearest, unless its description says so already.
std::string NearestText(const v1::Family& family);

struct Noticed {
  const v1::Member* member;
  const v1::Finding* finding;
};

// Each member's first finding of each kind, without those that are probably no fault.
std::map<v1::FindingKind, std::vector<Noticed>> FindingsOf(const v1::Census& census);

}  // namespace census
