#include <gmock/gmock.h>

#include "tests/worker/lab.h"

namespace census {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

constexpr int kJobsPerChild = 5;

class ReuseTest : public testing::Test {
 protected:
  static Lab& lab() {
    static Lab shared = [] {
      PoolOptions options = Lab::Options(v1::DEVICE_CPU, /*reuse=*/true);
      options.examiner.runner.jobs_per_child = kJobsPerChild;
      return Lab(options);
    }();
    return shared;
  }

  // Each test begins with a child that has served one job.
  void SetUp() override {
    lab().Call("raise KeyError");
    first_pid_ = Pid();
    lab().examiner().TakeUsage();
  }

  static double Pid(const std::string& submitter = "") {
    return lab().Evaluate("os.getpid()", submitter);
  }
  static std::map<std::string, int> Replacements() {
    return lab().examiner().TakeUsage().replacements;
  }

  double first_pid_ = 0;
};

TEST_F(ReuseTest, AChildServesSoManyJobsAndNoMore) {
  for (int job = 2; job <= kJobsPerChild; ++job) EXPECT_EQ(Pid(), first_pid_);
  EXPECT_NE(Pid(), first_pid_);
  EXPECT_THAT(Replacements(), ElementsAre(Pair("jobs", 1)));
}

TEST_F(ReuseTest, TwoSubmittersNeverShareOne) {
  EXPECT_NE(Pid("another"), first_pid_);
  EXPECT_THAT(Replacements(), ElementsAre(Pair("submitter", 1)));
}

TEST_F(ReuseTest, SettingsAndScratchFilesAreRestored) {
  const std::string state =
      "[torch.ones(1).element_size(), torch.is_grad_enabled(), sys.getrecursionlimit(), "
      "len(os.listdir()), torch.backends.cuda.flash_sdp_enabled(), len(sys.path)]";
  const std::string before = lab().Call("return " + state).output().digest();
  lab().Call(
      "torch.set_grad_enabled(False); sys.setrecursionlimit(300); sys.path.append('x'); "
      "open('left', 'w').close(); return x");
  EXPECT_EQ(lab().Call("return " + state).output().digest(), before);
  EXPECT_THAT(Replacements(), IsEmpty());
}

TEST_F(ReuseTest, ThePrecisionOfFloat32IsRestored) {
  const std::string lowered =
      "sum(part.fp32_precision == 'tf32' for part in (torch.backends, torch.backends.cudnn, "
      "torch.backends.cuda.matmul, torch.backends.mkldnn.conv))";
  for (const char* change :
       {"torch.backends.fp32_precision = 'tf32'", "torch.set_float32_matmul_precision('high')"}) {
    lab().Call(absl::StrCat(change, "; return x"));
    EXPECT_EQ(lab().Evaluate(lowered), 0) << change;
  }
  EXPECT_THAT(Replacements(), IsEmpty());
}

TEST_F(ReuseTest, WhatCannotBeRestoredEndsTheChild) {
  for (const char* change :
       {"torch.tanh = torch.sin", "torch.nn.Linear.forward = print",
        "setattr(torch.Tensor, 'mine', 1)", "import colorsys; colorsys.ONE_THIRD = 1",
        "os.environ['A'] = '1'", "import unittest.mock as m; m.patch('math.sqrt').start()",
        "torch.nn.modules.module.register_module_forward_hook(print)",
        "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()"}) {
    const double before =
        lab().Call(absl::StrCat(change, "; return os.getpid()")).output().values(0);
    EXPECT_NE(Pid(), before) << change;
    EXPECT_THAT(Replacements(), ElementsAre(Pair("state", 1))) << change;
  }
}

TEST_F(ReuseTest, AJobGetsNoBlameForWhatAnEarlierOneLeft) {
  // Nothing watches the inside of a list.
  lab().Call("sys.argv.append('left'); return x");
  EXPECT_EQ(lab().Call("assert 'left' not in sys.argv; return x").outcome(), v1::OUTCOME_COMPARED);
  EXPECT_THAT(Replacements(), ElementsAre(Pair("failure", 1)));
}

TEST_F(ReuseTest, AFailureThatRepeatsIsTheJobsOwn) {
  EXPECT_EQ(lab().Call("os.abort()").outcome(), v1::OUTCOME_CRASHED);
  EXPECT_THAT(Replacements(), ElementsAre(Pair("failure", 2)));
  EXPECT_NE(Pid(), first_pid_);
}

TEST_F(ReuseTest, ResidentMemoryIsLimitedAndAddressSpaceIsNot) {
  EXPECT_EQ(lab().Call("torch.empty(2**30, dtype=torch.int8); return x").outcome(),
            v1::OUTCOME_COMPARED);
  EXPECT_EQ(lab().Call("import time; kept = b'x' * 2**30; time.sleep(60)").outcome(),
            v1::OUTCOME_OUT_OF_MEMORY);
}

TEST_F(ReuseTest, ItIsStillInTheSandbox) {
  EXPECT_EQ(lab().Call("os.fork()").failure().exception(), "PermissionError");
  EXPECT_EQ(lab().Call("os.listdir('..')").failure().exception(), "PermissionError");
}

TEST(ReuseChoiceTest, ADeviceIsAutoCpuCudaOrAListOfGpus) {
  EXPECT_EQ(ParseDeviceChoice("auto").value().device, v1::DEVICE_UNSPECIFIED);
  EXPECT_THAT(ParseDeviceChoice("cuda:2,0").value().gpus, ElementsAre(2, 0));
  for (const char* wrong : {"gpu", "cuda:", "cuda:-1", "cuda:0,0", "cpu:0"})
    EXPECT_FALSE(ParseDeviceChoice(wrong).ok()) << wrong;
}

}  // namespace
}  // namespace census
