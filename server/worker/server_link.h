#pragma once

#include <string>

#include "server/core/messages.h"
#include "server/ipc/channel.h"

namespace census {

// A job's only way out of the sandbox. If the server has hung up, the process exits.
class ServerLink {
 public:
  explicit ServerLink(Channel channel) : channel_(std::move(channel)) {}

  wire::JobRequest ReceiveRequest();
  std::string ReadFile(const std::string& sha256);
  void Send(const wire::JobMessage& message);

  // Says what to report if the process ends before its next message.
  void ReportProgress(v1::Stage stage, const v1::Arguments& arguments);

 private:
  Channel channel_;
};

}  // namespace census
