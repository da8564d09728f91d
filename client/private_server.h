#pragma once

#include <sys/types.h>

#include <span>
#include <string>

#include "census/v1/submission.pb.h"

namespace census::client {

// A censusd of our own, which keeps nothing. It stops when its input closes, so it never outlives
// this process, however that ends.
class PrivateServer {
 public:
  // Returns once it is serving. Throws Error.
  explicit PrivateServer(v1::Device device);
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
[[noreturn]] void BecomeServer(std::span<char*> flags);

}  // namespace census::client
