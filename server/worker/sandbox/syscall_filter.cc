#include "server/worker/sandbox/syscall_filter.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <bit>
#include <cerrno>
#include <memory>

#include <absl/strings/str_split.h>
#include <seccomp.h>

namespace census {
namespace {

// Stands for the job's own process id. No real id is as large.
constexpr uint32_t kOwnPid = 0x7E57AB1E;

// Landlock decides which files these reach.
constexpr std::string_view kFiles =
    "access chdir close dup dup2 dup3 faccessat faccessat2 fchdir fdatasync flock fstat fstatfs "
    "fsync ftruncate getcwd getdents64 lseek lstat mkdir mkdirat newfstatat pipe pipe2 pread64 "
    "pwrite64 read readlink readlinkat readv rename renameat renameat2 rmdir stat statfs statx "
    "umask unlink unlinkat write writev";
constexpr std::string_view kMemory =
    "brk get_mempolicy madvise mbind membarrier mincore mmap mprotect mremap msync munmap";
constexpr std::string_view kWaiting =
    "clock_nanosleep epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 futex nanosleep pause "
    "poll ppoll pselect6 recvmsg restart_syscall sched_yield select sendmsg";
constexpr std::string_view kOwnProcess =
    "alarm arch_prctl exit exit_group getitimer rseq rt_sigaction rt_sigprocmask rt_sigreturn "
    "set_robust_list set_tid_address setitimer sigaltstack";
constexpr std::string_view kQuestions =
    "clock_getres clock_gettime getcpu getegid geteuid getgid getpid getppid getrandom getrlimit "
    "getrusage gettid gettimeofday getuid sched_get_priority_max sched_get_priority_min "
    "sched_getaffinity sched_getparam sched_getscheduler sysinfo time times uname";

scmp_arg_cmp Equals(unsigned argument, uint64_t value) {
  return {.arg = argument, .op = SCMP_CMP_EQ, .datum_a = value};
}

scmp_arg_cmp HasBits(unsigned argument, uint64_t mask, uint64_t bits) {
  return {.arg = argument, .op = SCMP_CMP_MASKED_EQ, .datum_a = mask, .datum_b = bits};
}

}  // namespace

absl::StatusOr<std::vector<uint64_t>> CompileSyscallFilter(bool for_gpu) {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      seccomp_release);
  bool ok = filter != nullptr;
  const auto rule = [&](uint32_t action, std::string_view name,
                        std::initializer_list<scmp_arg_cmp> conditions) {
    ok = ok && seccomp_rule_add_array(filter.get(), action,
                                      seccomp_syscall_resolve_name(std::string(name).c_str()),
                                      conditions.size(), conditions.begin()) == 0;
  };
  for (const std::string_view group : {kFiles, kMemory, kWaiting, kOwnProcess, kQuestions}) {
    for (const std::string_view name : absl::StrSplit(group, ' ')) rule(SCMP_ACT_ALLOW, name, {});
  }
  // Before Linux 6.2, Landlock lets a file that is opened for reading be truncated.
  for (const auto& [name, flags] : {std::pair("open", 1U), std::pair("openat", 2U)}) {
    rule(SCMP_ACT_ALLOW, name, {HasBits(flags, O_TRUNC, 0)});
    for (const int mode : {O_WRONLY, O_RDWR})
      rule(SCMP_ACT_ALLOW, name, {HasBits(flags, O_ACCMODE, mode)});
  }
  // All threads share one table of descriptors, which is the one that the worker watches.
  constexpr uint64_t kThread = CLONE_THREAD | CLONE_FILES;
  rule(SCMP_ACT_ALLOW, "close_range", {Equals(2, 0)});
  // Threads, but no processes. A filter can't see clone3's flags, and on ENOSYS libc uses clone.
  rule(SCMP_ACT_ALLOW, "clone", {HasBits(0, kThread, kThread)});
  rule(SCMP_ACT_ERRNO(ENOSYS), "clone3", {});
  for (const char* name : {"kill", "tgkill"}) rule(SCMP_ACT_ALLOW, name, {Equals(0, kOwnPid)});
  for (const char* name : {"prlimit64", "sched_setaffinity"}) {
    rule(SCMP_ACT_ALLOW, name, {Equals(0, 0)});
  }
  // Not F_SETOWN and its ioctl twins, which would aim signals at other processes.
  for (const int command : {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL}) {
    rule(SCMP_ACT_ALLOW, "fcntl", {Equals(1, command)});
  }
  for (const int command : {TCGETS, TIOCGWINSZ, FIOCLEX, FIONCLEX, FIONBIO}) {
    rule(SCMP_ACT_ALLOW, "ioctl", {Equals(1, command)});
  }

  if (for_gpu) {
    // The driver's requests have the type 'F', under WSL 2 'G', and for unified memory none.
    for (const uint64_t type : {uint64_t{'F'} << 8U, uint64_t{'G'} << 8U, uint64_t{0}}) {
      rule(SCMP_ACT_ALLOW, "ioctl", {HasBits(1, 0xFF00, type)});
    }
  }

  // libseccomp 2.6.0 copies as much as the buffer holds, so it must have the exact size.
  size_t bytes = 0;
  ok = ok && seccomp_export_bpf_mem(filter.get(), nullptr, &bytes) == 0;
  std::vector<uint64_t> program(bytes / sizeof(uint64_t));
  if (!ok || seccomp_export_bpf_mem(filter.get(), program.data(), &bytes) != 0) {
    return absl::InternalError("cannot compile the seccomp filter");
  }
  return program;
}

std::vector<uint64_t> BindToProcess(std::vector<uint64_t> filter, pid_t pid) {
  for (uint64_t& word : filter) {
    auto instruction = std::bit_cast<sock_filter>(word);
    if (instruction.k == kOwnPid) instruction.k = pid;
    word = std::bit_cast<uint64_t>(instruction);
  }
  return filter;
}

}  // namespace census
