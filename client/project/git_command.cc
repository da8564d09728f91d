#include "client/project/git_command.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include <absl/strings/str_cat.h>

#include "client/errors.h"
#include "proto/support/phrases.h"
#include "proto/support/process.h"

namespace census::client {
namespace {

// Only these pass, since in a hook GIT_DIR and its like would point every command at one checkout.
constexpr std::array kInherited = {"PATH",
                                   "HOME",
                                   "XDG_CONFIG_HOME",
                                   "GIT_CONFIG_GLOBAL",
                                   "GIT_CONFIG_SYSTEM",
                                   "GIT_CONFIG_NOSYSTEM"};

std::vector<std::string> EnvironmentWith(std::vector<std::string> settings) {
  std::vector<std::string> environment = {"GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1",
                                          "GIT_OPTIONAL_LOCKS=0", "GIT_FLUSH=1"};
  for (const char* name : kInherited) {
    if (const char* value = std::getenv(name))
      environment.push_back(absl::StrCat(name, "=", value));
  }
  settings.emplace_back("core.fsmonitor");
  environment.push_back(absl::StrCat("GIT_CONFIG_COUNT=", settings.size()));
  for (int i = 0; const std::string& key : settings) {
    environment.push_back(absl::StrCat("GIT_CONFIG_KEY_", i, "=", key));
    environment.push_back(absl::StrCat("GIT_CONFIG_VALUE_", i++, "="));
  }
  return environment;
}

}  // namespace

GitCommand::GitCommand(const std::filesystem::path& folder, std::vector<std::string> words,
                       std::vector<std::string> settings)
    : folder_(folder),
      socket_(nullptr, std::fclose),
      errors_(fdopen(memfd_create("git", MFD_CLOEXEC), "r"), std::fclose) {
  std::array<int, 2> ends{};
  if (!errors_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw BadInput("cannot start git: too many open files");
  socket_.reset(fdopen(ends[0], "r"));
  // CI checkouts often belong to another user.
  words.insert(words.begin(), {"git", "-C", folder, "-c", "safe.directory=*"});
  const absl::StatusOr<pid_t> pid =
      Spawn(std::move(words), ends[1], ends[1], EnvironmentWith(std::move(settings)),
            fileno(errors_.get()));
  close(ends[1]);
  if (!pid.ok()) {
    throw BadInput(absl::StrCat(folder.string(),
                                " has a .git or a .gitignore, which only git can "
                                "read. Install git. (",
                                pid.status().message(), ")"));
  }
  pid_ = *pid;
}

GitCommand::~GitCommand() {
  socket_.reset();
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

void GitCommand::Write(std::string_view text) const {
  if (send(fileno(socket_.get()), text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text))
    Fail();
}

std::string GitCommand::ReadUntil(char end) {
  std::string text;
  for (int c = std::getc(socket_.get()); c != end; c = std::getc(socket_.get())) {
    if (c == EOF) Fail();
    text += static_cast<char>(c);
  }
  return text;
}

std::string GitCommand::Read(size_t count) {
  std::string text(count, '\0');
  if (std::fread(text.data(), 1, count, socket_.get()) != count) Fail();
  return text;
}

std::optional<std::string> GitCommand::TryFinish() {
  std::string text;
  for (int c = std::getc(socket_.get()); c != EOF; c = std::getc(socket_.get()))
    text += static_cast<char>(c);
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status == 0 ? std::optional(std::move(text)) : std::nullopt;
}

std::string GitCommand::Finish() {
  std::optional<std::string> text = TryFinish();
  if (!text) Fail();
  return *std::move(text);
}

std::string GitCommand::Complaint() const {
  std::string text(1000, '\0');
  text.resize(std::max<ssize_t>(0, pread(fileno(errors_.get()), text.data(), text.size(), 0)));
  return OneLine(text);
}

void GitCommand::Fail() const {
  throw BadInput(absl::StrCat("git can't read ", folder_.string(), ": ", Complaint()));
}

}  // namespace census::client
