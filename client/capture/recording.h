// Runs the user's own command with the hook of client/python/census/capture.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "census/v1/arguments.pb.h"

namespace census::client {

// One way in which the command constructed and called a module's class.
struct Use {
  // Canonical. Empty if the class has no file.
  std::filesystem::path file;
  std::string symbol;
  // Equal for two uses that differ only in their numbers.
  std::string variant;
  v1::Arguments arguments;
  // The arguments that no expression stands for.
  std::vector<std::string> left_to_fit;
  // Why census.toml can't name the class, if it can't.
  std::string obstacle;
};

struct Recording {
  // Process by process, in the order in which the calls returned.
  std::vector<Use> uses;
  // Such as "ended with status 1". Empty if the command succeeded, or Ctrl-C ended it.
  std::string failure;
};

// Only the classes under `root` get arguments. Throws Error if the command can't start.
Recording RecordCommand(const std::vector<std::string>& command, const std::filesystem::path& root);

}  // namespace census::client
