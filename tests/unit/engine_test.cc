#include <set>

#include <gmock/gmock.h>

#include "server/core/examination.h"
#include "server/core/packing.h"
#include "server/core/probes.h"
#include "server/examiner/recovery.h"
#include "tests/unit/text_proto.h"

namespace census {
namespace {

using testing::ElementsAre;

TEST(Probes, NoTwoShareAName) {
  std::set<std::string_view> names;
  for (const Probe& probe : probes::kTaken) EXPECT_TRUE(names.insert(probe.name).second);
}

TEST(Probes, ANameMeansNothingByItself) {
  EXPECT_EQ(probes::Named("mask2_by_item").condition, v1::CONDITION_MASKS);
  EXPECT_EQ(probes::Named("mask_of_a_later_release").condition, v1::CONDITION_UNSPECIFIED);
}

wire::Implementation WithMuchText() {
  auto implementation = Parse<wire::Implementation>(R"pb(symbol: "Layer"
                                                         evidence: "{}"
                                                         definition: "class Layer"
                                                         helpers { text: "def f" })pb");
  implementation.set_plan(std::string(100'000, 'x'));
  return implementation;
}

TEST(Packing, LosesNothingAndLeavesTheNameReadable) {
  wire::Implementation implementation = WithMuchText();
  Pack(implementation);
  EXPECT_EQ(implementation.symbol(), "Layer");
  EXPECT_LT(implementation.SpaceUsedLong(), 2000);
  for (int time = 0; time < 2; ++time) {
    ASSERT_TRUE(Unpack(implementation).ok());
    EXPECT_EQ(implementation.SerializeAsString(), WithMuchText().SerializeAsString());
  }
}

TEST(Packing, DamagedBytesAreRefused) {
  wire::Implementation implementation = WithMuchText();
  Pack(implementation);
  ++implementation.mutable_packed()->at(implementation.packed().size() / 2);
  EXPECT_TRUE(absl::IsDataLoss(Unpack(implementation)));
}

std::string NameOfFirstArgument(const Examination& examination) {
  return std::get<Examination::NeedRun>(examination.Next()).arguments.call(0).name();
}

TEST(Examination, RunsWithWhatTheFitFound) {
  Examination examination(Parse<wire::Job>(R"pb(implementation { census: "Layer" })pb"));
  EXPECT_TRUE(std::holds_alternative<Examination::NeedFit>(examination.Next()));
  examination.Record(Parse<wire::Result>(R"pb(member { arguments { call { name: "x" } } })pb"));
  EXPECT_EQ(NameOfFirstArgument(examination), "x");
  examination.Record(Parse<wire::Result>(R"pb(member { outcome: OUTCOME_FIXTURE_ONLY })pb"));
  ASSERT_TRUE(examination.IsDone());
  EXPECT_EQ(std::move(examination).Finish({}).member().census(), "Layer");
}

TEST(Examination, AFailedFitIsTheResult) {
  Examination examination({});
  examination.Record(Parse<wire::Result>(R"pb(member { outcome: OUTCOME_RAISED })pb"));
  EXPECT_TRUE(examination.IsDone());
}

TEST(Examination, ArgumentsThatAreKnownNeedNoFit) {
  const auto declared = Parse<wire::Job>(R"pb(implementation {
                                                declaration {
                                                  skip_fit: true
                                                  arguments { call { name: "declared" } }
                                                }
                                              })pb");
  EXPECT_EQ(NameOfFirstArgument(Examination(declared)), "declared");
  const auto fitted = Parse<v1::Arguments>(R"pb(call { name: "fitted" })pb");
  EXPECT_EQ(NameOfFirstArgument(Examination(declared, fitted)), "fitted");
}

TEST(Examination, WhatTheScanRefusedTakesNoStep) {
  Examination examination(Parse<wire::Job>(R"pb(implementation { failure { message: "no" } })pb"));
  ASSERT_TRUE(examination.IsDone());
  EXPECT_EQ(std::move(examination).Finish({}).member().outcome(), v1::OUTCOME_INVALID_ARTIFACT);
}

TEST(Examination, KernelsGoOnToAGpuWithTheirFit) {
  const auto fit = Parse<wire::Result>(R"pb(member {
                                              kernels: "k"
                                              arguments { call { name: "x" } }
                                            })pb");
  Examination examination({});
  examination.Record(fit);
  Examination moved = examination.OnGpu().value_or(examination);
  EXPECT_EQ(moved.job().gpu_use(), wire::GPU_USE_CALLS);
  EXPECT_EQ(NameOfFirstArgument(moved), "x");
  EXPECT_FALSE(moved.OnGpu());
  moved.Record(fit);
  EXPECT_FALSE(moved.OnGpu());
}

TEST(Examination, WhatNeedsAGpuStartsAgainThereOnce) {
  const auto refused = Parse<wire::Result>(R"pb(member {
                                                  outcome: OUTCOME_NEEDS_GPU
                                                  failure {}
                                                })pb");
  Examination examination({});
  examination.Record(refused);
  Examination moved = examination.OnGpu().value_or(examination);
  EXPECT_EQ(moved.job().gpu_use(), wire::GPU_USE_EVERYTHING);
  EXPECT_TRUE(std::holds_alternative<Examination::NeedFit>(moved.Next()));
  moved.Record(refused);
  EXPECT_FALSE(moved.OnGpu());
}

TEST(Examination, PlainCodeAndJobsForTheCpuStayThere) {
  Examination plain({});
  plain.Record({});
  EXPECT_FALSE(plain.OnGpu());
  Examination for_cpu(Parse<wire::Job>("device: DEVICE_CPU"));
  for_cpu.Record(Parse<wire::Result>(R"pb(member { kernels: "k" })pb"));
  EXPECT_FALSE(for_cpu.OnGpu());
}

std::vector<Recovery> Decisions(const std::vector<Ending>& endings) {
  std::vector<Recovery> decisions(endings.size());
  Attempts attempts;
  for (size_t i = 0; i < endings.size(); ++i) decisions[i] = attempts.Decide(endings[i]);
  return decisions;
}

TEST(Attempts, EachKindOfFailureGetsThreeTries) {
  using enum Recovery;
  const auto thrice = [](Ending ending) { return Decisions({ending, ending, ending}); };
  EXPECT_THAT(Decisions({{}}), ElementsAre(kNone));
  EXPECT_THAT(thrice({.worker_failed = true}), ElementsAre(kNewWorker, kNewWorker, kNone));
  EXPECT_THAT(thrice({.was_killed = true}), ElementsAre(kNewChild, kNewChild, kNone));
  EXPECT_THAT(thrice({.lost_probes = true}),
              ElementsAre(kRemainingProbes, kRemainingProbes, kNone));
}

TEST(Attempts, AProbeIsBlamedOnlyAfterAFreshChildAndOtherKills) {
  using enum Recovery;
  const Ending killed = {.was_killed = true, .lost_probes = true};
  EXPECT_THAT(
      Decisions({{.is_tainted = true, .lost_probes = true}, killed, killed, killed, killed}),
      ElementsAre(kNewChild, kNewChild, kNewChild, kRemainingProbes, kNewChild));
}

}  // namespace
}  // namespace census
