#include "server/worker/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "server/core/limits.h"
#include "server/core/status_macros.h"
#include "server/ipc/descriptor.h"
#include "server/worker/sandbox/gpu_devices.h"
#include "server/worker/sandbox/syscall_filter.h"

namespace census {
namespace {

namespace fs = std::filesystem;

// Rights that older kernel headers lack, and the versions of Landlock that brought them.
constexpr uint64_t kVersion1Rights = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1U) - 1;
constexpr uint64_t kRefer = 1U << 13U;
constexpr uint64_t kTruncate = 1U << 14U;

constexpr uint64_t kRead = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kWrite = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG |
                            LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                            LANDLOCK_ACCESS_FS_REMOVE_DIR | kRefer | kTruncate;
constexpr uint64_t kFileRights =
    LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;

constexpr std::array kSystemPaths = {
    "/lib",         "/lib64",        "/usr/lib",      "/usr/lib64", "/etc/ld.so.cache",
    "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/proc/self", "/sys/devices/system/cpu"};

// What the CUDA driver reads.
constexpr std::array kGpuPaths = {"/proc/devices",
                                  "/proc/driver/nvidia",
                                  "/proc/driver/nvidia-caps",
                                  "/proc/sys/vm/mmap_min_addr",
                                  "/sys/devices/system/memory",
                                  "/sys/devices/system/node",
                                  "/usr/local/nvidia"};

absl::StatusOr<int> LandlockVersion() {
  const int64_t version =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  if (version >= 0) return static_cast<int>(version);
  switch (errno) {
    case ENOSYS:
      return absl::FailedPreconditionError(
          "the kernel doesn't have it. It needs Linux 5.13 or later, built with "
          "CONFIG_SECURITY_LANDLOCK, and in a container a runtime that passes its calls on");
    case EOPNOTSUPP:
      return absl::FailedPreconditionError(
          "the kernel has it, but it was not enabled at boot. Add landlock to the kernel's lsm= "
          "parameter");
    case EPERM:
    case EACCES:
      return absl::FailedPreconditionError(
          "a seccomp filter around the server forbids it. Allow the landlock_* calls in the "
          "container's profile, or in the service's SystemCallFilter");
    default:
      return absl::ErrnoToStatus(errno, "landlock_create_ruleset");
  }
}

absl::Status Checked(int64_t result, const char* what) {
  return result >= 0 ? absl::OkStatus() : absl::ErrnoToStatus(errno, what);
}

// Paths that don't exist are left out.
absl::Status Allow(const Descriptor& ruleset, const fs::path& path, uint64_t rights) {
  const Descriptor target(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!target.is_open()) return absl::OkStatus();
  const landlock_path_beneath_attr rule{
      .allowed_access = fs::is_directory(path) ? rights : rights & kFileRights,
      .parent_fd = target.get()};
  return Checked(
      syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
      "landlock_add_rule");
}

absl::Status AllowGpus(const Descriptor& ruleset, uint64_t handled) {
  for (const char* path : kGpuPaths) RETURN_IF_ERROR(Allow(ruleset, path, kRead));
  const GpuDevices devices = FindGpuDevices("/dev");
  for (const fs::path& path : devices.to_read)
    RETURN_IF_ERROR(Allow(ruleset, path, LANDLOCK_ACCESS_FS_READ_FILE));
  for (const fs::path& path : devices.to_write) {
    RETURN_IF_ERROR(
        Allow(ruleset, path, LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE));
  }
  // The driver names its threads there.
  return Allow(ruleset, "/proc/self/task", LANDLOCK_ACCESS_FS_WRITE_FILE | (handled & kTruncate));
}

absl::Status Limit(__rlimit_resource resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(value, limit.rlim_max);
  return Checked(setrlimit(resource, &limit), "setrlimit");
}

rlim_t MappedBytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * static_cast<rlim_t>(getpagesize());
}

absl::Status LimitResources(std::optional<int64_t> mapped_bytes) {
  if (mapped_bytes)
    RETURN_IF_ERROR(Limit(RLIMIT_AS, MappedBytes() + static_cast<rlim_t>(*mapped_bytes)));
  RETURN_IF_ERROR(Limit(RLIMIT_FSIZE, limits::kScratchFileBytes));
  RETURN_IF_ERROR(Limit(RLIMIT_NOFILE, limits::kJobDescriptors));
  return Limit(RLIMIT_CORE, 0);
}

// Root could otherwise raise its limits again.
absl::Status DropCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return Checked(syscall(SYS_capset, &header, none.data()), "capset");
}

}  // namespace

absl::StatusOr<Sandbox> Sandbox::Create(std::vector<fs::path> readable) {
  Sandbox sandbox;
  sandbox.readable_ = std::move(readable);
  sandbox.landlock_version_ = LandlockVersion();
  ASSIGN_OR_RETURN(sandbox.syscall_filter_, CompileSyscallFilter(/*for_gpu=*/false));
  ASSIGN_OR_RETURN(sandbox.gpu_syscall_filter_, CompileSyscallFilter(/*for_gpu=*/true));
  return sandbox;
}

Sandbox Sandbox::With(std::set<Guard> guards) const {
  Sandbox other = *this;
  other.guards_ = std::move(guards);
  return other;
}

absl::Status Sandbox::RestrictFiles(const Allowance& allowance) const {
  ASSIGN_OR_RETURN(const int version, landlock_version_);
  const uint64_t handled =
      kVersion1Rights | (version >= 2 ? kRefer : 0) | (version >= 3 ? kTruncate : 0);
  const landlock_ruleset_attr attributes{.handled_access_fs = handled};
  const Descriptor ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0)));
  RETURN_IF_ERROR(Checked(ruleset.get(), "landlock_create_ruleset"));
  for (const char* path : kSystemPaths) RETURN_IF_ERROR(Allow(ruleset, path, kRead));
  for (const fs::path& path : readable_) RETURN_IF_ERROR(Allow(ruleset, path, kRead));
  for (const fs::path& path : {fs::path("/dev/null"), allowance.scratch}) {
    RETURN_IF_ERROR(Allow(ruleset, path, (kRead | kWrite) & handled));
  }
  if (allowance.start_gpu) RETURN_IF_ERROR(AllowGpus(ruleset, handled));
  return Checked(syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "landlock_restrict_self");
}

absl::Status Sandbox::Enter(const Allowance& allowance) const {
  RETURN_IF_ERROR(Checked(chdir(allowance.scratch.c_str()), "chdir"));
  if (guards_.contains(Guard::kRlimits)) RETURN_IF_ERROR(LimitResources(allowance.mapped_bytes));
  RETURN_IF_ERROR(Checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs"));
  if (guards_.contains(Guard::kLandlock)) RETURN_IF_ERROR(RestrictFiles(allowance));
  RETURN_IF_ERROR(DropCapabilities());
  if (allowance.start_gpu) RETURN_IF_ERROR(allowance.start_gpu());
  if (!guards_.contains(Guard::kSeccomp)) return absl::OkStatus();
  return FilterSyscalls(/*for_gpu=*/allowance.start_gpu != nullptr);
}

absl::Status Sandbox::FilterSyscalls(bool for_gpu) const {
  std::vector<uint64_t> filter =
      BindToProcess(for_gpu ? gpu_syscall_filter_ : syscall_filter_, getpid());
  const sock_fprog program{.len = static_cast<uint16_t>(filter.size()),
                           .filter = reinterpret_cast<sock_filter*>(filter.data())};
  // For CUDA's threads too. A positive result names a thread that could not take the filter.
  const int64_t result =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
  return Checked(result == 0 ? 0 : -1, "seccomp");
}

}  // namespace census
