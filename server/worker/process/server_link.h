#pragma once

#include <string>

#include "server/core/messages.h"

namespace census {

// A job's only way out of the sandbox.
class ServerLink {
 public:
  virtual ~ServerLink() = default;

  // Neither fails: the process ends if the server hangs up, as it does on another job's file.
  virtual std::string ReadFile(const std::string& sha256) = 0;
  virtual void Send(const wire::ChildMessage& message) = 0;

  // Says what to report if the process ends before its next message.
  void ReportProgress(v1::Stage stage, const v1::Arguments& arguments) {
    wire::ChildMessage message;
    message.mutable_progress()->mutable_failure()->set_stage(stage);
    *message.mutable_progress()->mutable_arguments() = arguments;
    Send(message);
  }
};

}  // namespace census
