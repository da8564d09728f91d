#pragma once

#include <functional>
#include <span>
#include <vector>

#include <absl/status/status.h>
#include <google/protobuf/message.h>

#include "server/ipc/descriptor.h"

namespace census {

// Sends and receives length-prefixed messages on a Unix socket. Not thread-safe.
//
// Errors: UNAVAILABLE once the peer is gone, DATA_LOSS for a frame that is too large or doesn't
// parse, and whatever the waiter returns. The channel is useless after any of them.
class Channel {
 public:
  // Blocks until `fd` is ready for the poll(2) `events`, or returns why to give up.
  using Waiter = std::function<absl::Status(int fd, short events)>;

  // Without a waiter, calls block for as long as it takes.
  explicit Channel(Descriptor socket, Waiter waiter = nullptr)
      : socket_(std::move(socket)), waiter_(std::move(waiter)) {}

  // Passes up to two descriptors along with the message.
  absl::Status Send(const google::protobuf::MessageLite& message, std::span<const int> fds = {});

  // Descriptors that came along are kept only if `fds` is given.
  absl::Status Receive(google::protobuf::Message& message, std::vector<Descriptor>* fds = nullptr);

 private:
  absl::Status Wait(short events);
  absl::Status Read(std::span<char> buffer, std::vector<Descriptor>* fds);

  Descriptor socket_;
  Waiter waiter_;
};

}  // namespace census
