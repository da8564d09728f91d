#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace census::client {

// A censusd of our own. It stops when its input closes, so it never outlives this process, however
// that ends.
class PrivateServer {
 public:
  // Returns once it is serving. Throws Error.
  explicit PrivateServer(std::vector<std::string> flags);
  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  ~PrivateServer();

  const std::string& address() const { return address_; }

 private:
  void Stop() const;

  pid_t pid_ = 0;
  int socket_ = -1;
  std::string address_;
};

// Replaces this process with censusd. Throws Error if it can't.
[[noreturn]] void BecomeServer(std::vector<std::string> flags);

}  // namespace census::client
