#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace census {

// Starts the program at the path `command[0]` with `input` and `output` as its standard streams,
// and returns its id, or why it could not start. The caller must wait for it.
//
// With `own_environment` it inherits only standard error: no variable, no other descriptor, no
// signal mask, and no process group, so it doesn't get the Ctrl-C that is meant for this process.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, int input, int output,
                            std::optional<std::vector<std::string>> own_environment = {});

// Replaces this process. Returns only to say why it could not.
absl::Status Exec(std::vector<std::string> command);

}  // namespace census
