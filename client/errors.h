#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace census::client {

enum class Exit : uint8_t { kDone = 0, kDifferent = 1, kBadInput = 2, kServerFailed = 3 };

// Ends the command. Its message says what happened, where, and what to do.
class Error : public std::runtime_error {
 public:
  Error(Exit exit, const std::string& message) : std::runtime_error(message), exit_(exit) {}
  Exit exit() const { return exit_; }

 private:
  Exit exit_;
};

// Commands catch these, where they have more to say or to try.
struct NotFound : Error {
  explicit NotFound(const std::string& message) : Error(Exit::kBadInput, message) {}
};
struct AlreadyExists : Error {
  explicit AlreadyExists(const std::string& message) : Error(Exit::kBadInput, message) {}
};
struct UnknownVersion : Error {
  explicit UnknownVersion(const std::string& message) : Error(Exit::kBadInput, message) {}
};
struct DeadlinePassed : Error {
  explicit DeadlinePassed(const std::string& message) : Error(Exit::kServerFailed, message) {}
};

inline Error BadInput(const std::string& message) { return {Exit::kBadInput, message}; }

// The candidate that is the fewest edits away. Requires at least one.
std::string_view Nearest(std::string_view word, std::span<const std::string_view> candidates);

// Writes a line for the user to stderr.
void Warn(std::string_view message);

}  // namespace census::client
