#include "server/worker/server_link.h"

#include <unistd.h>

namespace census {
namespace {

void ExitUnless(const absl::Status& connected) {
  if (!connected.ok()) _exit(1);
}

}  // namespace

wire::JobRequest ServerLink::ReceiveRequest() {
  wire::JobRequest request;
  ExitUnless(channel_.Receive(request));
  return request;
}

std::string ServerLink::ReadFile(const std::string& sha256) {
  wire::JobMessage request;
  request.set_read_file(sha256);
  Send(request);
  std::string content;
  for (wire::FileChunk chunk; !chunk.last(); content += chunk.data()) {
    ExitUnless(channel_.Receive(chunk));
  }
  return content;
}

void ServerLink::Send(const wire::JobMessage& message) { ExitUnless(channel_.Send(message)); }

void ServerLink::ReportProgress(v1::Stage stage, const v1::Arguments& arguments) {
  wire::JobMessage message;
  message.mutable_progress()->mutable_failure()->set_stage(stage);
  *message.mutable_progress()->mutable_arguments() = arguments;
  Send(message);
}

}  // namespace census
