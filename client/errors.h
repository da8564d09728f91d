#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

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

inline Error BadInput(const std::string& message) { return {Exit::kBadInput, message}; }

}  // namespace census::client
