#pragma once

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>

#include "server/access/caller.h"

namespace census {

// One request that admission has let in, whatever carried it.
class ApiCall {
 public:
  virtual ~ApiCall() = default;

  virtual const Caller& caller() const = 0;

  // Returns why to stop working on it, if there is a reason.
  virtual absl::Status Interruption() = 0;
};

// One that carries any number of messages.
class Stream : public ApiCall {
 public:
  // Returns false after the last message.
  virtual absl::StatusOr<bool> Read(google::protobuf::Message& message) = 0;
  virtual absl::Status Write(const google::protobuf::Message& message) = 0;
};

}  // namespace census
