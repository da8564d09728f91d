#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>

namespace census::client {

// While it lives, stderr says what the command is busy with, once that has been silent for two
// seconds. A terminal gets one line that changes, and a log a new line at growing intervals.
// One that begins while another lives shows nothing. Thread-safe.
class Progress {
 public:
  // `activity` is such as "comparing".
  explicit Progress(std::string activity);
  ~Progress();

  // From now on it counts implementations, and a terminal gets a bar at once.
  void Count(int total);
  void Tick();

 private:
  class Display;

  std::unique_ptr<Display> display_;
};

// Writes whole lines, clear of any progress on the terminal. Thread-safe.
void PrintAboveProgress(std::ostream& stream, std::string_view lines);

}  // namespace census::client
