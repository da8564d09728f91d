#include "client/check/lock.h"

#include <cmath>
#include <limits>
#include <random>

#include <gmock/gmock.h>

#include "client/check/changes.h"
#include "server/core/papers.h"
#include "server/core/sketch.h"
#include "tests/unit/scratch_test.h"

namespace census::client {
namespace {

using testing::HasSubstr;
using testing::Optional;

v1::Sketch SketchOf(const std::vector<double>& values) {
  wire::Probing probing;
  wire::ProbeResult& probe = *probing.add_probes();
  probe.set_name("unit");
  wire::RawArray& array = *probe.mutable_output()->add_arrays();
  array.add_shape(static_cast<int>(values.size()));
  array.mutable_values()->Add(values.begin(), values.end());
  return Sketches(probing, {}, /*is_archive=*/false).at(0);
}

std::vector<double> Noise(size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(size);
  for (double& value : values) value = std::normal_distribution()(random);
  return values;
}

TEST(Sketch, ShowsAChangeInAnyOneValue) {
  const std::vector<double> values = Noise(600, 1);
  for (size_t i = 0; i < values.size(); ++i) {
    for (const double other :
         {values[i] + 1e-5, std::nan(""), std::numeric_limits<double>::infinity()}) {
      std::vector<double> changed = values;
      changed[i] = other;
      EXPECT_TRUE(ChangeOf(SketchOf(values), SketchOf(changed))) << i << " " << other;
    }
  }
}

TEST(Sketch, ShowsTwoValuesChangingPlaces) {
  const std::vector<double> values = Noise(64, 2);
  std::vector<double> swapped = values;
  std::swap(swapped[1], swapped[2]);
  EXPECT_TRUE(ChangeOf(SketchOf(values), SketchOf(swapped)));
}

TEST(Sketch, IgnoresRoundingAtAnyScale) {
  for (const double scale : {1e-17, 1.0, 1e200}) {
    std::vector<double> values = Noise(600, 3);
    std::vector<double> rounded = Noise(600, 4);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] *= scale;
      rounded[i] = values[i] + (rounded[i] * std::max(scale, 1.0) * 1e-14);
    }
    EXPECT_EQ(ChangeOf(SketchOf(values), SketchOf(rounded)), std::nullopt) << scale;
  }
}

TEST(Sketch, SaysByHowMuch) {
  EXPECT_THAT(ChangeOf(SketchOf({1, 4}), SketchOf({1.5, 4})),
              Optional(HasSubstr("at least 0.5, where values reach 4")));
}

using LockTest = ScratchTest;

TEST_F(LockTest, ReadsBackWhatItWrote) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Locked locked{
      .path = "a \"b\"/é.py",
      .symbol = "Layer",
      .label = "2",
      .defaults = {{"init.größe", "'a\\n'"}, {"call.mask", "None"}},
      .findings = {"stochastic"},
      .sketches = {{"unit", SketchOf({-std::nan(""), -kInfinity, 1e300, 3, -0.0, 1.0 / 3})}}};
  const std::string text = LockText({.battery = "b", .implementations = {{locked.Name(), locked}}});
  std::ofstream(folder_ / "census.lock") << text;
  const Lock read = ReadLock(folder_ / "census.lock");
  EXPECT_EQ(LockText(read), text);
  EXPECT_EQ(ChangeOf(read.implementations.at("a \"b\"/é.py:Layer#2").sketches.at("unit"),
                     locked.sketches.at("unit")),
            std::nullopt);
}

TEST(PaperKey, IsTheSameForTheSpellingsOfOneId) {
  for (const char* id : {"arXiv:1706.03762", "arxiv.org/pdf/1706.03762v2.pdf",
                         "https://arxiv.org/abs/1706.03762v7", " 1706.03762"})
    EXPECT_EQ(PaperKey(id), "1706.03762");
  EXPECT_EQ(PaperKey("DOI:10.1109/CVPR.2016.90"), "10.1109/cvpr.2016.90");
  EXPECT_EQ(PaperKey("yolov3"), "yolov3");
}

}  // namespace
}  // namespace census::client
