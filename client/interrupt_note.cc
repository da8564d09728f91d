#include "client/interrupt_note.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <tuple>

#include "proto/support/words.h"

namespace census::client {
namespace {

std::atomic<const char*> current_line = nullptr;

extern "C" void PrintAndEnd(int number) {
  if (const char* line = current_line) std::ignore = write(STDERR_FILENO, line, std::strlen(line));
  // The shell is to see that the signal ended it.
  std::ignore = std::signal(number, SIG_DFL);
  std::ignore = std::raise(number);
}

}  // namespace

InterruptNote::InterruptNote(const std::string& message)
    : line_("\ncensus: " + Printable(message) + "\n") {
  if (message.empty()) return;
  current_line = line_.c_str();
  for (const int number : {SIGINT, SIGTERM}) {
    // A shell's background job ignores Ctrl-C, and goes on doing so.
    if (std::signal(number, PrintAndEnd) == SIG_IGN) std::ignore = std::signal(number, SIG_IGN);
  }
}

InterruptNote::~InterruptNote() { current_line = nullptr; }

}  // namespace census::client
