#pragma once

#include <string>

#include <CLI/CLI.hpp>

namespace census {

// For CLI::App::failure_message. CLI11 would repeat an unknown flag's value, which may be a secret.
inline std::string DescribeBadUsage(const CLI::App* app, const CLI::Error& error) {
  if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr) {
    for (const std::string& word : app->remaining(/*recurse=*/true)) {
      const bool is_flag = word.starts_with('-') && word != "-" && word != "--";
      if (!is_flag) continue;
      const std::string text = "This command has no flag " + word.substr(0, word.find('='));
      return CLI::FailureMessage::simple(app, {error.get_name(), text});
    }
  }
  return CLI::FailureMessage::simple(app, error);
}

}  // namespace census
