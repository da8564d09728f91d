#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace census {

// Starts the program `command[0]`, a path or a name on PATH, with `input`, `output` and `errors` as
// its standard streams, and returns its id, or why it could not start. The caller must wait for it.
//
// With `own_environment` it inherits nothing else: no variable, no other descriptor, no
// signal mask, and no process group, so it doesn't get the Ctrl-C that is meant for this process.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, int input, int output,
                            std::optional<std::vector<std::string>> own_environment = {},
                            int errors = 2);

// Replaces this process. Returns only to say why it could not.
absl::Status Exec(std::vector<std::string> command);

}  // namespace census
