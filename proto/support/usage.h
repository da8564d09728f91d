// What the command lines of census and censusd share.

#pragma once

#include <ostream>
#include <span>
#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/str_split.h>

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

// The hidden command that the scripts in deploy/packaging/completions call.
inline constexpr std::string_view kCompleteCommand = "__complete";

// `words` follow the program's name, and the last is the unfinished one. Writes a line for each way
// to finish it: the word, a tab and a description. With no line, the shell offers files. Nothing is
// parsed, so what the user has typed never runs.
inline void Complete(const CLI::App& program, std::span<char*> words, std::ostream& out) {
  const std::string unfinished = words.empty() ? "" : words.back();
  const std::string previous = words.size() > 1 ? words[words.size() - 2] : "";
  const CLI::App* command = &program;
  for (size_t i = 0; i + 1 < words.size() && command->get_subcommand_no_throw(words[i]) != nullptr;
       ++i)
    command = command->get_subcommand(words[i]);

  const auto offer = [&](const std::string& word, const std::string& description) {
    if (word.starts_with(unfinished)) out << word << '\t' << description << '\n';
  };
  // Returns whether the flag takes a value. CLI11 tells its choices only as the type TEXT:{a,b}.
  const auto offer_values = [&](const std::string& flag, const std::string& lead) {
    const CLI::Option* option = command->get_option_no_throw(flag);
    if (!flag.starts_with("--") || option == nullptr || option->get_expected_max() == 0)
      return false;
    const std::string type = option->get_type_name();
    const std::string choices = type.substr(std::min(type.find('{'), type.size()));
    for (const auto choice : absl::StrSplit(choices, absl::ByAnyChar("{,}"), absl::SkipEmpty()))
      offer(lead + std::string(choice), "");
    return true;
  };

  if (offer_values(previous, "")) return;
  if (!unfinished.starts_with('-')) {
    for (const CLI::App* next : command->get_subcommands({}))
      offer(next->get_name(), next->get_description());
  } else if (const size_t equals = unfinished.find('='); equals != std::string::npos) {
    offer_values(unfinished.substr(0, equals), unfinished.substr(0, equals + 1));
  } else {
    for (const CLI::Option* option : command->get_options()) {
      // A hidden flag has no group.
      if (!option->get_group().empty()) offer(option->get_name(), option->get_description());
    }
  }
}

}  // namespace census
