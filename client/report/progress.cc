#include "client/report/progress.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <mutex>
#include <optional>
#include <thread>

#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>
#include <indicators/progress_bar.hpp>

namespace census::client {
namespace {

constexpr absl::Duration kFirstSilence = absl::Seconds(2);
constexpr absl::Duration kLongestSilence = absl::Seconds(30);
constexpr absl::Duration kRedrawInterval = absl::Milliseconds(250);

struct Console {
  void Erase() {
    if (std::exchange(is_drawn_on, false)) std::cerr << "\r\x1b[K" << std::flush;
  }

  std::mutex mutex;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  const absl::Time start = absl::Now();
  absl::Time last_line = start;
  absl::Duration silence = kFirstSilence;
  bool is_taken = false;
  bool is_drawn_on = false;
};

Console& TheConsole() {
  static Console console;
  return console;
}

}  // namespace

// Its methods require the console's mutex.
class Progress::Display {
 public:
  explicit Display(std::string activity) : activity_(std::move(activity)) {}
  ~Display() { is_over_.Notify(); }

  void Count(int total) {
    namespace option = indicators::option;
    total_ = total;
    // One step that is never taken: a complete bar would end its line, and could not be erased.
    if (console_.is_terminal && total > 0)
      bar_.emplace(option::BarWidth{30}, option::Stream{std::cerr}, option::MaxProgress{total + 1});
    Show();
  }

  void Tick() {
    ++done_;
    Show();
  }

 private:
  void Show() {
    const absl::Time now = absl::Now();
    if (!bar_ && now < console_.last_line + console_.silence) return;
    const std::string text =
        absl::StrCat(total_ > 0 ? absl::StrCat(done_, " of ", total_, " examined") : activity_,
                     " (", absl::ToInt64Seconds(now - console_.start), " s)");
    if (!console_.is_terminal) {
      std::cerr << absl::StrCat("census: ", text, "\n");
      console_.last_line = now;
      console_.silence = std::min(2 * console_.silence, kLongestSilence);
      return;
    }
    console_.Erase();
    console_.is_drawn_on = true;
    if (bar_) {
      bar_->set_option(indicators::option::PostfixText{text});
      bar_->set_progress(done_);
    } else {
      std::cerr << text << std::flush;
    }
  }

  Console& console_ = TheConsole();
  const std::string activity_;
  int total_ = 0;
  int done_ = 0;
  std::optional<indicators::ProgressBar> bar_;
  absl::Notification is_over_;
  std::jthread clock_{[this] {
    while (!is_over_.WaitForNotificationWithTimeout(kRedrawInterval)) {
      const std::scoped_lock lock(console_.mutex);
      Show();
    }
  }};
};

Progress::Progress(std::string activity) {
  const std::scoped_lock lock(TheConsole().mutex);
  if (!std::exchange(TheConsole().is_taken, true))
    display_ = std::make_unique<Display>(std::move(activity));
}

Progress::~Progress() {
  if (!display_) return;
  display_.reset();
  const std::scoped_lock lock(TheConsole().mutex);
  TheConsole().Erase();
  TheConsole().is_taken = false;
}

void Progress::Count(int total) {
  const std::scoped_lock lock(TheConsole().mutex);
  if (display_) display_->Count(total);
}

void Progress::Tick() {
  const std::scoped_lock lock(TheConsole().mutex);
  if (display_) display_->Tick();
}

void PrintAboveProgress(std::ostream& stream, std::string_view lines) {
  Console& console = TheConsole();
  const std::scoped_lock lock(console.mutex);
  console.Erase();
  stream << lines << std::flush;
  console.last_line = absl::Now();
}

}  // namespace census::client
