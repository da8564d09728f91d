#include "server/worker/process/child.h"

#include <malloc.h>
#include <unistd.h>

#include <absl/strings/str_cat.h>

#include "server/core/limits.h"
#include "server/core/status_macros.h"
#include "server/worker/process/interpreter.h"
#include "server/worker/process/step.h"
#include "server/worker/tensors/device.h"

namespace census {
namespace {

// If the server has hung up, the process exits.
class SocketLink final : public ServerLink {
 public:
  explicit SocketLink(Channel channel) : channel_(std::move(channel)) {}

  wire::StepRequest ReceiveRequest() {
    wire::StepRequest request;
    ExitUnless(channel_.Receive(request));
    return request;
  }

  std::string ReadFile(const std::string& sha256) override {
    wire::ChildMessage request;
    request.set_read_file(sha256);
    Send(request);
    std::string content;
    for (wire::FileChunk chunk; !chunk.last(); content += chunk.data())
      ExitUnless(channel_.Receive(chunk));
    return content;
  }

  void Send(const wire::ChildMessage& message) override { ExitUnless(channel_.Send(message)); }

  void SendError(std::string_view error) {
    wire::ChildMessage message;
    message.set_error(error);
    Send(message);
  }

 private:
  static void ExitUnless(const absl::Status& connected) {
    if (!connected.ok()) _exit(1);
  }

  Channel channel_;
};

// A job makes and drops one instance after another. If their memory went back to the kernel each
// time, the faults on it would take longer than the calls.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 * limits::kMiB);
  mallopt(M_TRIM_THRESHOLD, 256 * limits::kMiB);
}

}  // namespace

void BeChild(Channel channel, const wire::StartChild& start, const Sandbox& sandbox,
             const std::filesystem::path& scratch) {
  KeepFreedMemory();
  SocketLink server(std::move(channel));
  wire::ChildMessage ready;
  Sandbox::Allowance allowance{.scratch = scratch};
  if (!start.reuse() && !start.has_gpu()) allowance.mapped_bytes = start.memory_bytes();
  if (start.has_gpu()) {
    allowance.start_gpu = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const std::string name, StartGpu(start.gpu()));
      ready.mutable_ready()->set_gpu_name(name);
      Device::SetGpu(start.gpu().index());
      return absl::OkStatus();
    };
  }
  if (const absl::Status confined = sandbox.Enter(allowance); !confined.ok()) {
    server.SendError(absl::StrCat("a sandboxed process can't start: ", confined.message()));
    return;
  }
  if (start.reuse()) RememberState(scratch);
  ready.mutable_ready();
  server.Send(ready);
  for (bool more = true; more;) {
    wire::ChildMessage message;
    wire::Finished& finished = *message.mutable_finished();
    try {
      DoStep(server.ReceiveRequest(), server);
    } catch (const std::exception& error) {
      server.SendError(error.what());
      return;
    }
    if (start.has_gpu()) finished.set_gpu_memory_bytes(TakePeakGpuMemory());
    if (start.reuse()) RestoreState(finished);
    for (const std::string& module : TakeImported()) finished.add_imported(module);
    more = finished.reusable();
    server.Send(message);
  }
}

}  // namespace census
