#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "server/core/catalogue.h"
#include "server/core/families.h"
#include "server/worker/sandbox/gpu_devices.h"
#include "tests/worker/lab.h"

namespace census {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kMemoryShare = 0.05;

std::string Module(std::string_view init, std::string_view forward) {
  return absl::StrCat(
      "import torch\nfrom torch import nn\nclass Layer(nn.Module):\n    def __init__(self, dim):\n "
      "       super().__init__()\n        ",
      init, "\n    def forward(self, x):\n        ", forward, "\n");
}

class GpuTest : public testing::Test {
 protected:
  static Lab& lab() {
    static Lab shared = [] {
      PoolOptions options = Lab::Options(v1::DEVICE_CUDA, /*reuse=*/false);
      options.device.gpus = {0};
      options.gpu_memory_share = kMemoryShare;
      return Lab(options);
    }();
    return shared;
  }

  void SetUp() override {
    // A GPU that torch sees and we can't start is a failure.
    if (!lab().status().ok() && FindGpuDevices("/dev").to_write.empty())
      GTEST_SKIP() << "no usable GPU: " << lab().status();
    if (absl::StrContains(lab().status().message(), "without CUDA"))
      GTEST_SKIP() << "no usable GPU: " << lab().status();
    ASSERT_EQ(lab().status(), absl::OkStatus());
    lab().examiner().TakeUsage();
  }

  // Returns the member from the GPU.
  static v1::Member ExpectSameAsOnTheCpu(const std::string& source) {
    const v1::Member cpu = lab().Examine(source, "model.py", v1::DEVICE_CPU);
    v1::Member gpu = lab().Examine(source);
    EXPECT_EQ(gpu.outcome(), v1::OUTCOME_COMPARED) << source << gpu.failure().message();
    EXPECT_NE(cpu.family(), "") << source << cpu.no_family_reason();
    EXPECT_EQ(gpu.family(), cpu.family()) << source << gpu.no_family_reason();
    EXPECT_THAT(gpu.output().values(),
                testing::Pointwise(testing::DoubleNear(1e-5), cpu.output().values()))
        << source;
    return gpu;
  }
};

TEST_F(GpuTest, CallsRunThereAndTheProfileSaysSo) {
  const v1::Member member = lab().Examine(Module("self.w = nn.Parameter(torch.ones(dim))",
                                                 "return x * 0 + x.is_cuda + self.w.is_cuda"));
  EXPECT_EQ(member.output().values(0), 2);
  EXPECT_NE(member.profile().device(), "cpu");
  const Usage usage = lab().examiner().TakeUsage();
  EXPECT_GT(usage.gpu_seconds, 0);
  EXPECT_GT(usage.gpu_memory_bytes, 0);
}

TEST_F(GpuTest, EveryReferenceHasItsFamilyFromTheCpu) {
  for (const Reference& reference : References()) {
    const std::string renamed = absl::StrReplaceAll(
        ReferenceSource(), {{absl::StrCat(" ", reference.symbol, "("), " Layer("}});
    const v1::Member member =
        lab().Examine(absl::StrCat(renamed, "\n", reference.symbol, " = Layer\n"));
    EXPECT_EQ(member.family(), FamilyOf(reference.portrait))
        << reference.name << member.failure().message() << member.no_family_reason();
    EXPECT_EQ(member.reference(), reference.name);
  }
}

TEST_F(GpuTest, CodeThatNamesNoDeviceOrTheWrongOneRuns) {
  ExpectSameAsOnTheCpu(Module("self.table = torch.arange(64.0)",
                              "return x * self.table[: x.size(1), None] + torch.ones(x.shape)"));
  ExpectSameAsOnTheCpu(Module(
      "pass", "out = torch.zeros(x.shape); out += x.sin(); return out[:, torch.tensor([1, 0])]"));
  ExpectSameAsOnTheCpu(Module("self.fc = nn.Linear(dim, dim).cuda()",
                              "return self.fc(x.to('cuda:7')) + torch.ones(1, device='cuda')"));
}

TEST_F(GpuTest, CudnnLayersAgreeWithTheCpu) {
  ExpectSameAsOnTheCpu(
      Module("self.net = nn.Sequential(nn.Conv2d(dim, dim, 3, padding=1), nn.BatchNorm2d(dim))",
             "return self.net(x)"));
  ExpectSameAsOnTheCpu(
      Module("self.gru = nn.GRU(dim, dim, batch_first=True)", "return self.gru(x)[0]"));
}

TEST_F(GpuTest, Tf32StaysOffWhateverTheCodeAskedFor) {
  // TF32 keeps ten bits of each factor, so it would give 256.
  for (const char* product :
       {"(a @ b)[0, 0]", "torch.conv2d(a[..., None, None], b[..., None, None])[0, 0]"}) {
    const v1::Member member = lab().Examine(Module(
        "torch.backends.fp32_precision = 'tf32'",
        absl::StrCat("a = x.new_full((256, 256), 1 + 2**-12); b = torch.ones_like(a); return ",
                     product)));
    EXPECT_THAT(member.output().values(), ElementsAre(256.0625)) << product;
  }
  EXPECT_EQ(lab().Evaluate("torch.are_deterministic_algorithms_enabled()"), 1);
}

TEST_F(GpuTest, FindingsSeeItsGeneratorAndItsMemory) {
  const auto kinds = [](const std::string& body) {
    const v1::Member member = lab().Call(body);
    std::vector<v1::FindingKind> found;
    for (const v1::Finding& finding : member.findings()) found.push_back(finding.kind());
    return found;
  };
  EXPECT_THAT(kinds("return torch.nn.functional.dropout(x)"),
              ElementsAre(v1::FINDING_KIND_STOCHASTIC));
  EXPECT_THAT(kinds("return x.mul_(2)"), ElementsAre(v1::FINDING_KIND_MUTATES_INPUT));
}

TEST_F(GpuTest, AnErrorInAKernelCostsOnlyItsJob) {
  const v1::Member failed = lab().Call("return x[(x * 0 + 99).long()]");
  EXPECT_EQ(failed.outcome(), v1::OUTCOME_RAISED);
  EXPECT_THAT(failed.failure().message(), HasSubstr("CUDA error"));
  EXPECT_EQ(lab().Evaluate("x.is_cuda"), 1);
  EXPECT_EQ(lab().examiner().TakeUsage().worker_restarts, 0);
}

TEST_F(GpuTest, AnErrorInOneProbeIsNotTakenForARefusalOfTheOthers) {
  const v1::Member member = lab().Call("return x[x.abs().long()]");
  EXPECT_EQ(member.outcome(), v1::OUTCOME_COMPARED);
  EXPECT_THAT(member.no_family_reason(), HasSubstr("'large'"));
}

TEST_F(GpuTest, AJobGetsItsShareOfTheMemoryAndNoMore) {
  const auto take = [](double share) {
    return lab().Call(
        absl::StrCat("torch.empty(int(torch.cuda.mem_get_info()[1] * ", share,
                     "), dtype=torch.int8, device=x.device) if x.is_cuda else 0; return x"));
  };
  const v1::Member greedy = take(kMemoryShare * 1.2);
  EXPECT_EQ(greedy.outcome(), v1::OUTCOME_OUT_OF_MEMORY) << greedy.failure().message();
  EXPECT_EQ(take(kMemoryShare * 0.5).outcome(), v1::OUTCOME_COMPARED);
}

constexpr std::string_view kKernel = R"py(
import torch, triton
import triton.language as tl

@triton.jit
def scale(x_at, y_at, count, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_at + at, mask=at < count)
    tl.store(y_at + at, VALUE, mask=at < count)

def Layer(x):
    y = torch.empty_like(x)
    scale[(triton.cdiv(x.numel(), 32),)](x, y, x.numel(), 1.5, BLOCK=32)
    return y
)py";

TEST_F(GpuTest, AKernelIsCompiledAndHasItsFamilyFromTheInterpreter) {
  const v1::Member member =
      ExpectSameAsOnTheCpu(absl::StrReplaceAll(kKernel, {{"VALUE", "x * factor"}}));
  EXPECT_THAT(member.kernels(), ElementsAre("scale"));
  EXPECT_THAT(member.adaptations(), testing::IsEmpty());
}

TEST_F(GpuTest, ByDefaultOnlyWhatNeedsItRunsThere) {
  Lab choosy(Lab::Options(v1::DEVICE_UNSPECIFIED, /*reuse=*/false));
  EXPECT_EQ(choosy.Examine(Module("pass", "return x")).profile().device(), "cpu");
  const std::string assembly =
      "tl.inline_asm_elementwise('abs.f32 $0, $1;', '=r,r', [x], tl.float32, True, 1)";
  for (const std::string& source :
       {Module("self.fc = nn.Linear(dim, dim)", "assert x.is_cuda; return self.fc(x)"),
        absl::StrReplaceAll(kKernel, {{"VALUE", "x"}}),
        absl::StrReplaceAll(kKernel, {{"VALUE", assembly}})}) {
    const v1::Member member = choosy.Examine(source);
    EXPECT_EQ(member.outcome(), v1::OUTCOME_COMPARED) << source << member.failure().message();
    EXPECT_NE(member.profile().device(), "cpu") << source;
  }
}

TEST_F(GpuTest, NoJobSeesWhatAnEarlierOneLeft) {
  lab().Call("torch.nn.Linear.forward.__dict__['seen'] = 1; return x");
  EXPECT_EQ(lab().Evaluate("len(torch.nn.Linear.forward.__dict__)"), 0);
}

TEST_F(GpuTest, TheSandboxStillHolds) {
  for (const char* attempt :
       {"import socket; socket.socket(socket.AF_UNIX)", "os.fork()", "os.listdir('..')"}) {
    EXPECT_EQ(lab().Call(attempt).failure().exception(), "PermissionError") << attempt;
  }
}

}  // namespace
}  // namespace census
