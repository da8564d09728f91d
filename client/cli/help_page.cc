#include "client/cli/help_page.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

namespace census::client {
namespace {

// Where CLI11 puts a flag's long name, and a description.
constexpr size_t kFlagColumn = 10;
constexpr size_t kDescriptionColumn = 30;

std::string HelpText(std::vector<std::string> words) {
  words.insert(words.begin(), "/proc/self/exe");
  words.emplace_back("--help");
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(ends[0], buffer.data(), buffer.size())) > 0;)
    text.append(buffer.data(), size);
  close(ends[0]);
  if (error == 0) waitpid(pid, nullptr, 0);
  return text;
}

// From `NAME [TYPE[:{CHOICE,...}]] ...  DESCRIPTION`, where the name starts at `column`.
HelpPage::Entry ParseEntry(std::string_view line, size_t column) {
  HelpPage::Entry entry;
  // A line that leaves no room for its description ends in a space.
  if (!line.ends_with(' ') && line.size() > kDescriptionColumn) {
    entry.description = line.substr(kDescriptionColumn);
    line = line.substr(0, kDescriptionColumn);
  }
  const std::vector<std::string_view> words = absl::StrSplit(line.substr(column), ' ');
  entry.name = words[0].substr(0, words[0].find_first_of(",{"));
  const std::string_view type = words.size() > 1 ? words[1] : "";
  entry.takes_value = type.size() > 1 && absl::ascii_isupper(type[0]) && !type.ends_with(':');
  if (const size_t open = type.find('{'); entry.takes_value && open != std::string_view::npos)
    entry.choices = absl::StrSplit(type.substr(open), absl::ByAnyChar("{,}"), absl::SkipEmpty());
  return entry;
}

}  // namespace

HelpPage ReadHelpPage(const std::vector<std::string>& command) {
  HelpPage page;
  std::string_view heading;
  HelpPage::Entry* last = nullptr;
  const std::string text = HelpText(command);
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const size_t indent = line.find_first_not_of(' ');
    if (indent == kDescriptionColumn && last != nullptr) {
      absl::StrAppend(&last->description, last->description.empty() ? "" : " ",
                      line.substr(indent));
    } else if (indent == 0) {
      heading = line;
      last = nullptr;
    } else if (heading == "SUBCOMMANDS:") {
      last = &page.commands.emplace_back(ParseEntry(line, indent));
    } else if (line[indent] == '-' && line.find("--") == kFlagColumn) {
      last = &page.flags.emplace_back(ParseEntry(line, kFlagColumn));
    }
  }
  return page;
}

}  // namespace census::client
