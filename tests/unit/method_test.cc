#include <cmath>
#include <limits>
#include <numeric>

#include <gmock/gmock.h>

#include "proto/support/phrases.h"
#include "proto/support/sha256.h"
#include "server/core/arguments.h"
#include "server/core/clusters.h"
#include "server/core/digest.h"
#include "server/core/families.h"
#include "server/core/result.h"
#include "server/core/shared_input.h"
#include "tests/unit/text_proto.h"

namespace census {
namespace {

using testing::HasSubstr;

wire::RawOutput Output(const std::vector<double>& values) {
  wire::RawOutput output;
  output.set_structure("*");
  wire::RawArray& array = *output.add_arrays();
  array.add_shape(static_cast<int>(values.size()));
  array.mutable_values()->Add(values.begin(), values.end());
  return output;
}

std::string Digest(const std::vector<double>& values) { return DigestOf(Output(values)); }

TEST(Digest, NegativeZeroEqualsZero) { EXPECT_EQ(Digest({-0.0, -1e-9}), Digest({0.0, 0.0})); }

TEST(Digest, AllNansAreOne) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(Digest({nan}), Digest({-std::nan("7")}));
  EXPECT_NE(Digest({nan}), Digest({std::numeric_limits<double>::infinity()}));
}

TEST(Digest, SeesTheSixthDecimalAndNotTheSeventh) {
  EXPECT_EQ(Digest({0.1234561}), Digest({0.1234564}));
  EXPECT_NE(Digest({0.123456}), Digest({0.123457}));
}

TEST(Digest, CoversShapeAndStructure) {
  wire::RawOutput reshaped = Output({1, 2});
  reshaped.mutable_arrays(0)->add_shape(1);
  wire::RawOutput wrapped = Output({1, 2});
  wrapped.set_structure("(*)");
  EXPECT_NE(DigestOf(reshaped), Digest({1, 2}));
  EXPECT_NE(DigestOf(wrapped), Digest({1, 2}));
}

TEST(Digest, IsTheHashOfEveryValueOfALongArray) {
  std::vector<double> values(1500);
  std::iota(values.begin(), values.end(), 1);
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), 8 * values.size());
  EXPECT_EQ(Digest(values), Sha256().Add("*[1500]").Add(bytes).Finish().substr(0, 12));
}

TEST(SharedInput, FloatsAreAboutStandardNormal) {
  const std::vector<double> values = SharedInput(std::array{100'000}, Kind::kFloat);
  EXPECT_NEAR(std::reduce(values.begin(), values.end()) / 1e5, 0, 0.02);
  EXPECT_NEAR(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / 1e5, 1, 0.02);
}

TEST(SharedInput, NoRowOfAMaskIsAllOneValue) {
  const std::vector<double> values = SharedInput(std::array{500, 2}, Kind::kBool);
  for (size_t row = 0; row < values.size(); row += 2) EXPECT_NE(values[row], values[row + 1]);
}

TEST(BucketKey, ListsArraysInOrderAndSpellsOutOddShapes) {
  EXPECT_EQ(BucketKey(Parse<v1::Arguments>(R"pb(
              init {
                name: "table"
                value { array { shape: 8 dtype: "float32" } }
              }
              call {
                name: "x"
                value {
                  array {
                    shape: [ 2, 4, 8 ]
                    dtype: "float32"
                  }
                }
              }
              call {
                name: "H"
                value { python: "2" }
              }
              call {
                name: "pair"
                value {
                  tuple {
                    items {
                      array {
                        shape: [ 2, 4 ]
                        dtype: "bool"
                      }
                    }
                    items { array { dtype: "int64" } }
                  }
                }
              }
            )pb")),
            "3/float/float32,2/bool/bool[2,4],0/int/int64");
}

TEST(BucketKey, TellsAnInputThatIsMovedIntoARange) {
  EXPECT_EQ(BucketKey(Parse<v1::Arguments>(R"pb(
              call {
                name: "pair"
                value {
                  tuple {
                    items { python: "lambda *arrays: [arrays[0], arrays[1].sigmoid()]" }
                    items { array { shape: 8 dtype: "float32" } }
                    items { array { shape: 8 dtype: "float32" } }
                  }
                }
              }
            )pb")),
            "1/float/float32,1/float/float32.sigmoid");
}

TEST(BucketText, KeepsARangeWithItsArgument) {
  EXPECT_EQ(BucketText("2/float/float32[2,4].abs,1/float/float32.clamp,1/int/int64"),
            "arg 1: rank 2, kind float, dtype float32, shape [2,4], through .abs · "
            "arg 2: rank 1, kind float, dtype float32, through .clamp · "
            "arg 3: rank 1, kind int, dtype int64");
}

TEST(Arguments, AnOversizedArrayIsRefusedByName) {
  const auto huge = Parse<v1::Arguments>(R"pb(call {
                                                name: "x"
                                                value {
                                                  array {
                                                    shape: [ 2000000000, 2000000000, 8 ]
                                                    dtype: "float32"
                                                  }
                                                }
                                              })pb");
  EXPECT_THAT(ValidateArguments(huge).message(), HasSubstr("'x' has more than"));
}

TEST(Answer, AMalformedOneCountsAsACrash) {
  for (const char* text : {R"pb(output {
                                  structure: "*"
                                  arrays { shape: 3 values: 1 }
                                })pb",
                           R"pb(output {
                                  structure: "(*,*)"
                                  arrays { values: 1 }
                                })pb",
                           R"pb(output {
                                  structure: "*"
                                  arrays {
                                    shape: [ -1, -1 ]
                                    values: 1
                                  }
                                })pb",
                           "outcome: OUTCOME_COMPARED"}) {
    EXPECT_EQ(ResultOfRun(Parse<wire::Answer>(text)).member().outcome(), v1::OUTCOME_CRASHED)
        << text;
  }
}

wire::Result Compared(const std::string& code, double value, const std::string& paper,
                      const std::string& kernels = "AVX2") {
  auto answer = Parse<wire::Answer>(R"pb(arguments {
                                           call {
                                             name: "x"
                                             value { array { shape: 8 dtype: "float32" } }
                                           }
                                         })pb");
  *answer.mutable_output() = Output({value});
  wire::Result result = ResultOfRun(answer);
  wire::Implementation implementation;
  implementation.set_code_sha(code);
  v1::Profile profile;
  profile.set_cpu_kernels(kernels);
  EnterInCensus(implementation, profile, *result.mutable_member());
  result.mutable_member()->add_sources()->mutable_paper()->set_id(paper);
  return result;
}

TEST(Census, PutsTheLargestClusterFirstAndMeasuresItsSpread) {
  const v1::Census census = AssembleCensus(
      {}, {Compared("a", 2, "p"), Compared("b", 1, "p"), Compared("c", 1 + 2e-7, "q")});
  const v1::Bucket& bucket = census.buckets(0);
  ASSERT_EQ(bucket.clusters_size(), 2);
  EXPECT_EQ(bucket.clusters(0).implementation_count(), 2);
  EXPECT_EQ(bucket.clusters(0).paper_count(), 2);
  EXPECT_NEAR(bucket.clusters(0).largest_difference(), 2e-7, 1e-12);
  EXPECT_EQ(census.summary().paper_count(), 2);
  EXPECT_EQ(census.summary().output_count(), 2);
}

TEST(Census, NeverClustersAcrossProfiles) {
  const v1::Census census =
      AssembleCensus({}, {Compared("a", 1, "p"), Compared("a", 1, "p", "DEFAULT")});
  EXPECT_EQ(census.buckets(0).clusters_size(), 2);
  EXPECT_EQ(census.profiles_size(), 2);
}

v1::Member Probed(std::vector<std::pair<std::string, std::optional<double>>> probes) {
  probes.emplace_back("large_weights", 0);
  wire::Probing probing;
  for (const auto& [name, value] : probes) {
    wire::ProbeResult& probe = *probing.add_probes();
    probe.set_name(name);
    if (value) *probe.mutable_output() = Output({*value});
  }
  wire::Result result;
  RecordProbing(probing, result);
  return result.member();
}

TEST(Family, ARefusalCountsAsAValueAndAnExtraProbeDoesNot) {
  const std::string refusing =
      Probed({{"unit", 1}, {"large", 2}, {"small", 3}, {"long", {}}}).family();
  EXPECT_EQ(refusing.size(), 12);
  EXPECT_EQ(refusing,
            Probed({{"long", {}}, {"unit", 1}, {"large", 2}, {"small", 3}, {"mask", 9}}).family());
  EXPECT_NE(refusing, Probed({{"unit", 1}, {"large", 2}, {"small", 3}, {"long", 4}}).family());
}

TEST(Family, IsWithheldIfACoreProbeWasLost) {
  const v1::Member member = Probed({{"unit", 1}, {"small", 3}, {"long", 4}});
  EXPECT_EQ(member.family(), "");
  EXPECT_THAT(member.no_family_reason(), HasSubstr("large probe"));
}

TEST(Family, RoundsRelativeToTheMagnitude) {
  const auto family = [](double value) {
    return Probed({{"unit", value}, {"large", 0}, {"small", 0}, {"long", 0}}).family();
  };
  for (const double value : {1e-30, 1e-9, 1.0, 0.5, 1e30}) {
    EXPECT_EQ(family(value), family(value * (1 - 1e-14))) << value;
    EXPECT_NE(family(value), family(value * (1 + 1e-5))) << value;
  }
}

}  // namespace
}  // namespace census
