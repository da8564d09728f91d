#pragma once

#include <string>
#include <vector>

namespace census::client {

// What `--help` says of one command.
struct HelpPage {
  struct Entry {
    std::string name;
    std::string description;
    bool takes_value = false;
    std::vector<std::string> choices;
  };

  std::vector<Entry> commands;
  std::vector<Entry> flags;
};

// Runs `census COMMAND... --help`, which for `serve` only censusd can answer. The page is empty if
// that fails.
HelpPage ReadHelpPage(const std::vector<std::string>& command);

}  // namespace census::client
