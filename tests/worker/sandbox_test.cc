#include "server/worker/sandbox/sandbox.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

#include <gmock/gmock.h>

#include "server/core/limits.h"
#include "server/worker/sandbox/gpu_devices.h"
#include "server/worker/sandbox/sandbox_trial.h"
#include "tests/unit/scratch_test.h"

namespace census {
namespace {

constexpr size_t kMemory = 256 * limits::kMiB;

class SandboxTest : public ScratchTest {
 protected:
  // Whether `action` succeeds in a confined child.
  bool Allows(const std::function<bool()>& action) const {
    const pid_t child = fork();
    if (child == 0) {
      if (!sandbox_.Enter({.scratch = scratch_, .mapped_bytes = kMemory}).ok()) _exit(2);
      _exit(action() ? 0 : 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) < 2) << status;
    return status == 0;
  }

  bool AllowsOpening(const std::filesystem::path& path, int flags) const {
    return Allows([&] { return open(path.c_str(), flags, S_IRWXU) >= 0; });
  }

  bool AllowsMapping(size_t bytes) const {
    return Allows([&] {
      return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) !=
             MAP_FAILED;
    });
  }

  const std::filesystem::path package_ = Write("packages/module.py");
  const std::filesystem::path secret_ = Write("store/census.db");
  const std::filesystem::path scratch_ = Write("scratch/file").parent_path();
  const Sandbox sandbox_ = Sandbox::Create({package_.parent_path()}).value();
};

TEST_F(SandboxTest, ReadsPackagesAndNothingElse) {
  EXPECT_TRUE(AllowsOpening(package_, O_RDONLY));
  EXPECT_FALSE(AllowsOpening(secret_, O_RDONLY));
  EXPECT_FALSE(AllowsOpening("/proc/" + std::to_string(getpid()) + "/environ", O_RDONLY));
}

TEST_F(SandboxTest, WritesInScratchAndNowhereElse) {
  EXPECT_TRUE(AllowsOpening(scratch_ / "new", O_CREAT | O_WRONLY));
  EXPECT_FALSE(AllowsOpening(package_, O_WRONLY));
  EXPECT_FALSE(AllowsOpening(folder_ / "new", O_CREAT | O_WRONLY));
  EXPECT_FALSE(AllowsOpening(package_, O_RDONLY | O_TRUNC));
  EXPECT_FALSE(Allows([&] { return link(secret_.c_str(), (scratch_ / "link").c_str()) == 0; }));
  EXPECT_FALSE(Allows([&] { return rename(secret_.c_str(), (scratch_ / "moved").c_str()) == 0; }));
  EXPECT_FALSE(Allows([&] { return chmod(package_.c_str(), 0) == 0; }));
  EXPECT_FALSE(Allows([&] { return truncate(package_.c_str(), 0) == 0; }));
}

TEST_F(SandboxTest, OpensNoSocket) {
  EXPECT_FALSE(Allows([] { return socket(AF_INET, SOCK_STREAM, 0) >= 0; }));
  EXPECT_FALSE(Allows([] { return socket(AF_INET, SOCK_DGRAM, 0) >= 0; }));
  EXPECT_FALSE(Allows([] { return socket(AF_UNIX, SOCK_STREAM, 0) >= 0; }));
}

TEST_F(SandboxTest, StartsThreadsButNoProcesses) {
  EXPECT_TRUE(Allows([] {
    bool ran = false;
    std::jthread([&] { ran = true; }).join();
    return ran;
  }));
  EXPECT_FALSE(Allows([] { return fork() >= 0; }));
}

TEST_F(SandboxTest, SignalsOnlyItself) {
  EXPECT_TRUE(Allows([] { return kill(getpid(), 0) == 0; }));
  EXPECT_FALSE(Allows([] { return kill(getppid(), 0) == 0; }));
}

TEST_F(SandboxTest, NeitherTracesNorReadsAnotherProcess) {
  const pid_t other = fork();
  if (other == 0) _exit(pause());
  EXPECT_FALSE(Allows([&] { return ptrace(PTRACE_SEIZE, other, nullptr, nullptr) == 0; }));
  EXPECT_FALSE(Allows([&] {
    char byte = 0;
    const iovec here{.iov_base = &byte, .iov_len = 1};
    return process_vm_readv(other, &here, 1, &here, 1, 0) == 1;
  }));
  EXPECT_FALSE(AllowsOpening("/proc/" + std::to_string(other) + "/mem", O_RDONLY));
  kill(other, SIGKILL);
  waitpid(other, nullptr, 0);
}

TEST_F(SandboxTest, PassesItsTrialUnlessASecretIsAmongThePackages) {
  using testing::ElementsAre;
  const Trial sound = TrySandbox(sandbox_, folder_, {&secret_, 1});
  EXPECT_THAT(sound.passed, ElementsAre("landlock", "seccomp", "rlimits"));
  EXPECT_THAT(sound.gaps, ElementsAre());
  const Trial leaky = TrySandbox(sandbox_, folder_, {&package_, 1});
  EXPECT_THAT(leaky.gaps, ElementsAre("landlock: a job can read " + package_.string()));
  EXPECT_EQ(leaky.usable.size(), 3);
}

TEST_F(SandboxTest, MapsJustUnderItsMemoryLimitAndCannotRaiseIt) {
  EXPECT_TRUE(AllowsMapping(kMemory - (8 * limits::kMiB)));
  EXPECT_FALSE(AllowsMapping(kMemory + (8 * limits::kMiB)));
  EXPECT_FALSE(Allows([] {
    const rlimit unlimited{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
    return setrlimit(RLIMIT_AS, &unlimited) == 0;
  }));
}

TEST_F(SandboxTest, AGpuJobGetsTheDevicesThatComputeAndNoOthers) {
  const std::filesystem::path dev = folder_ / "dev";
  for (const char* name :
       {"nvidia0", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset", "dxg", "sda",
        "nvidia-caps/nvidia-cap1", "nvidia-caps/nvidia-cap2", "nvidia-caps/nvidia-cap12"})
    Write(dev / name);
  const GpuDevices found = FindGpuDevices(dev);
  EXPECT_THAT(found.to_write, testing::UnorderedElementsAre(dev / "nvidia0", dev / "nvidiactl",
                                                            dev / "nvidia-uvm", dev / "dxg"));
  EXPECT_THAT(found.to_read, testing::ElementsAre(dev / "nvidia-caps/nvidia-cap12"));
}

}  // namespace
}  // namespace census
