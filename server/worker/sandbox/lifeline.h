#pragma once

namespace census {

// While one exists, the process exits as soon as the server hangs up. For the slow steps in which a
// worker doesn't read its control socket, and the server sends nothing on it.
class Lifeline {
 public:
  // `scratch` is removed on the way out, if it is empty. It must outlive this.
  Lifeline(int control, const char* scratch);
  Lifeline(const Lifeline&) = delete;
  Lifeline& operator=(const Lifeline&) = delete;
  ~Lifeline();

 private:
  int control_;
  int flags_;
};

}  // namespace census
