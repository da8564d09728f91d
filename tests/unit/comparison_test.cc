#include "server/core/comparison.h"

#include <cmath>

#include <gmock/gmock.h>

#include "server/core/alignment.h"
#include "tests/unit/text_proto.h"

namespace census {
namespace {

wire::RawArray Array(const std::vector<double>& values) {
  wire::RawArray array;
  array.add_shape(static_cast<int>(values.size()));
  array.mutable_values()->Add(values.begin(), values.end());
  return array;
}

v1::Difference DifferenceOf(const std::vector<double>& a, const std::vector<double>& b) {
  return Compare(Array(a), Array(b), 1e-10).value_or(v1::Difference());
}

TEST(Compare, PutsUpWithRoundingAndEqualNans) {
  EXPECT_FALSE(Compare(Array({1e8, NAN, INFINITY}), Array({1e8 + 1e-4, NAN, INFINITY}), 1e-10));
  EXPECT_TRUE(Compare(Array({1, 2}), Array({1, 2.00001}), 1e-10));
}

TEST(Compare, GivesTheLargestGaps) {
  const v1::Difference difference = DifferenceOf({100, 1, 5}, {103, 2, 5});
  EXPECT_DOUBLE_EQ(difference.largest_absolute_gap(), 3);
  EXPECT_DOUBLE_EQ(difference.largest_relative_gap(), 0.5);
  EXPECT_EQ(difference.relation(), v1::RELATION_KIND_UNSPECIFIED);
}

TEST(Compare, RecognisesSimpleRelations) {
  EXPECT_EQ(DifferenceOf({1, 2, 4}, {-3, -6, -12}).relation(), v1::RELATION_KIND_FACTOR);
  EXPECT_DOUBLE_EQ(DifferenceOf({1, 2, 4}, {-3, -6, -12}).relation_value(), -3);
  EXPECT_EQ(DifferenceOf({1, 2, 4}, {2, 3, 5}).relation(), v1::RELATION_KIND_OFFSET);
  EXPECT_EQ(DifferenceOf({1, 2, 4}, {4, 1, 2}).relation(), v1::RELATION_KIND_PERMUTATION);
}

TEST(Compare, SaysWhichSideIsNotFinite) {
  EXPECT_EQ(DifferenceOf({1, 2}, {1, NAN}).mismatch(),
            "1 of 2 values are NaN or infinite only in B");
}

// A chain of operations on lines 1, 2, 3…, each with the given value.
wire::Trace Chain(const std::vector<double>& values) {
  auto trace = Parse<wire::Trace>("operations { name: 'input' given: true variable: true }");
  for (const double value : values) {
    wire::Operation& operation = *trace.add_operations();
    operation.set_name("step");
    operation.set_variable(true);
    operation.mutable_location()->set_line(trace.operations_size() - 1);
    operation.add_operands()->set_producer(trace.operations_size() - 2);
    operation.add_results()->set_root_mean_square(value);
    operation.mutable_results(0)->set_mean(value * value / 100);
  }
  wire::Operation& end = *trace.add_operations();
  end.set_name("return");
  end.add_operands()->set_producer(trace.operations_size() - 2);
  return trace;
}

TEST(Align, PassesOverADetourThatComesBack) {
  const auto [a, b] = Align(Chain({2, 3, 4, 5, 6}), Chain({7, 4, 8, 9}), 1e-10);
  EXPECT_EQ(a.location().line(), 4);
  EXPECT_EQ(b.location().line(), 3);
}

TEST(Align, DistrustsATraceThatPointsForward) {
  wire::Trace forged = Chain({2, 3});
  forged.mutable_operations(1)->mutable_operands(0)->set_producer(99);
  EXPECT_FALSE(Align(forged, Chain({4}), 1e-10).second.has_location());
}

}  // namespace
}  // namespace census
