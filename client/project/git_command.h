#pragma once

#include <sys/types.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace census::client {

// A run of the git program, which alone knows every form of checkout. It starts none of the
// programs that a checkout's settings may name for reading, and uses no network. Throws Error.
class GitCommand {
 public:
  // Each of `settings` is a key, which is set to nothing.
  GitCommand(const std::filesystem::path& folder, std::vector<std::string> words,
             std::vector<std::string> settings = {});
  GitCommand(const GitCommand&) = delete;
  GitCommand& operator=(const GitCommand&) = delete;
  ~GitCommand();

  // For one that answers questions as they come. Both reads throw if it has ended.
  void Write(std::string_view text) const;
  std::string ReadUntil(char end);
  std::string Read(size_t count);

  // Waits for its end, and returns the rest of its output. Nothing if it failed.
  std::optional<std::string> TryFinish();
  // The same, but a failure is thrown.
  std::string Finish();
  // What it has written to its standard error.
  std::string Complaint() const;

 private:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;

  [[noreturn]] void Fail() const;

  std::filesystem::path folder_;
  File socket_;
  File errors_;
  pid_t pid_ = 0;
};

}  // namespace census::client
