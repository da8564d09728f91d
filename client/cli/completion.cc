#include "client/cli/completion.h"

#include <algorithm>

#include "client/cli/help_page.h"

namespace census::client {
namespace {

using Entries = std::vector<HelpPage::Entry>;

const HelpPage::Entry* Find(const Entries& entries, std::string_view name) {
  const auto found = std::ranges::find(entries, name, &HelpPage::Entry::name);
  return found == entries.end() ? nullptr : &*found;
}

// Only the names of commands are passed on, so completing never runs what the user has typed.
HelpPage PageFor(const std::vector<std::string>& words) {
  std::vector<std::string> command;
  HelpPage page = ReadHelpPage(command);
  for (const std::string& word : words) {
    if (Find(page.commands, word) == nullptr) break;
    command.push_back(word);
    page = ReadHelpPage(command);
  }
  return page;
}

Entries ValuesOf(const HelpPage::Entry* flag, const std::string& lead) {
  Entries values;
  if (flag == nullptr) return values;
  for (const std::string& choice : flag->choices) values.push_back({.name = lead + choice});
  return values;
}

Entries Candidates(const std::vector<std::string>& finished, const std::string& unfinished) {
  const HelpPage page = PageFor(finished);
  const HelpPage::Entry* previous = finished.empty() ? nullptr : Find(page.flags, finished.back());
  if (previous != nullptr && previous->takes_value) return ValuesOf(previous, "");
  if (!unfinished.starts_with('-')) return page.commands;
  const size_t equals = unfinished.find('=');
  if (equals == std::string::npos) return page.flags;
  return ValuesOf(Find(page.flags, unfinished.substr(0, equals)), unfinished.substr(0, equals + 1));
}

}  // namespace

void Complete(std::vector<std::string> words, std::ostream& out) {
  if (words.empty()) words.emplace_back();
  const std::string unfinished = std::move(words.back());
  words.pop_back();
  for (const HelpPage::Entry& entry : Candidates(words, unfinished)) {
    if (entry.name.starts_with(unfinished)) out << entry.name << '\t' << entry.description << '\n';
  }
}

}  // namespace census::client
