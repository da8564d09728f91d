#include "proto/support/overview.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "tests/unit/text_proto.h"

namespace census {
namespace {

// Each family has a bucket of its own, and is described as "f" and its index.
v1::Census CensusOf(std::initializer_list<int> sizes, int without_family = 0) {
  v1::Census census;
  int all = without_family;
  for (const int size : sizes) {
    v1::Family& family = *census.add_buckets()->add_families();
    family.set_description(absl::StrCat("f", census.buckets_size() - 1));
    family.set_implementation_count(size);
    all += size;
  }
  census.mutable_summary()->set_implementation_count(all);
  return census;
}

TEST(Answer, SaysMostOnlyOfAMajority) {
  EXPECT_EQ(Answer(CensusOf({2, 3})), "Most implementations, 3 of 5, are in one family: f1.");
  EXPECT_EQ(Answer(CensusOf({2, 3}, 1)), "The largest family has 3 of the 6 implementations: f1.");
  EXPECT_EQ(Answer(CensusOf({3})), "All implementations are in one family: f0.");
  EXPECT_EQ(Answer(CensusOf({1})), "What it computes: f0.");
}

TEST(Answer, NamesNoFamilyWhereNoneLeads) {
  EXPECT_EQ(Answer(CensusOf({2, 1, 2})),
            "No family leads: the 2 largest have 2 of the 5 implementations each.");
  EXPECT_EQ(Answer(CensusOf({1, 1})), "No two implementations are in one family.");
  EXPECT_EQ(Answer(CensusOf({}, 2)), "No implementation has a family.");
  EXPECT_EQ(Answer(CensusOf({})), "Nothing has been compared.");
}

TEST(NameOf, FallsBackOnTheReferenceAndThenOnTheId) {
  EXPECT_EQ(NameOf(Parse<v1::Family>("id: 'ab' reference: 'GELU'")), "GELU");
  EXPECT_EQ(NameOf(Parse<v1::Family>("id: 'ab'")), "family ab");
}

TEST(TraitsText, NamesOnlyWhatHolds) {
  EXPECT_EQ(TraitsText({}), "no weights");
  EXPECT_EQ(TraitsText(Parse<v1::Traits>("causal: true window: 4 weight_count: 72 bias_count: 8")),
            "causal, window of 4, 72 weights with biases");
}

}  // namespace
}  // namespace census
