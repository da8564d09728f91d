#include "proto/support/process.h"

#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace census {
namespace {

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, int input, int output,
                            std::optional<std::vector<std::string>> own_environment, int errors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (errors != STDERR_FILENO) posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (own_environment) {
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  }
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command.front().c_str(), &actions, &attributes, Pointers(command).data(),
                   own_environment ? Pointers(*own_environment).data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start " + command.front());
  return pid;
}

absl::Status Exec(std::vector<std::string> command) {
  const std::string failure = "cannot start " + command.front();
  execv(command.front().c_str(), Pointers(command).data());
  return absl::ErrnoToStatus(errno, failure);
}

}  // namespace census
