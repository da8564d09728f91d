#pragma once

#include <memory>

namespace indicators {
class ProgressBar;
}

namespace census::client {

// A bar on stderr while jobs finish. It does nothing unless stderr is a terminal.
class Progress {
 public:
  Progress();
  ~Progress();

  void Start(int total);
  void Tick();
  // Makes room for a line of output. The next tick draws the bar again.
  void Hide() const;

 private:
  void Draw();

  std::unique_ptr<indicators::ProgressBar> bar_;
  int total_ = 0;
  int done_ = 0;
};

}  // namespace census::client
