#include "client/report/progress.h"

#include <unistd.h>

#include <iostream>

#include <absl/strings/str_cat.h>
#include <indicators/progress_bar.hpp>

namespace census::client {

namespace option = indicators::option;

Progress::Progress() = default;

Progress::~Progress() { Hide(); }

void Progress::Start(int total) {
  if (isatty(STDERR_FILENO) == 0 || total == 0) return;
  total_ = total;
  // One step that is never taken: a complete bar would end its line, and could not be erased.
  bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{30}, option::Stream{std::cerr},
                                                   option::MaxProgress{total + 1},
                                                   option::ShowElapsedTime{true});
  Draw();
}

void Progress::Tick() {
  ++done_;
  Draw();
}

void Progress::Draw() {
  if (!bar_) return;
  bar_->set_option(option::PostfixText{absl::StrCat(done_, " of ", total_, " examined")});
  bar_->set_progress(done_);
}

void Progress::Hide() const {
  if (bar_) std::cerr << "\r\x1b[K" << std::flush;
}

}  // namespace census::client
