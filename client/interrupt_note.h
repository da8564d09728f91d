#pragma once

#include <string>

namespace census::client {

// While it lives, Ctrl-C and SIGTERM print its message before they end the process. An empty one
// does nothing. Only one may live at a time.
class InterruptNote {
 public:
  explicit InterruptNote(const std::string& message);
  InterruptNote(const InterruptNote&) = delete;
  InterruptNote& operator=(const InterruptNote&) = delete;
  ~InterruptNote();

 private:
  std::string line_;
};

}  // namespace census::client
