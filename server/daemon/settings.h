// Lets the environment and a config file stand in for flags that weren't given.

#pragma once

#include <filesystem>

namespace CLI {
class App;
}

namespace census {

// For each listed flag --some-name: the variable CENSUS_SOME_NAME, or else the key some-name in the
// TOML file `config`, which is read after the variables. Throws CLI::ParseError, naming the origin.
void ApplySettings(CLI::App& app, const std::filesystem::path& config);

}  // namespace census
