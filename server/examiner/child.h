// The server's side of one sandboxed child: it sends a request, serves the job's own files, keeps
// the start of its log, and ends it.

#pragma once

#include <functional>
#include <memory>
#include <set>
#include <stop_token>
#include <string>

#include <absl/functional/function_ref.h>

#include "server/core/messages.h"
#include "server/examiner/worker_process.h"

namespace census {

using ChunkSink = absl::FunctionRef<absl::Status(std::string data, bool last)>;
// Passes the chunks of the file with a hash, at least one, to the sink. Stops at its first error.
using FileSource = std::function<absl::Status(const std::string& sha256, ChunkSink)>;
// Takes a child's message, and returns false to hear no more.
using MessageSink = absl::FunctionRef<bool(wire::ChildMessage&)>;

struct ChildSpec {
  wire::StepRequest request;
  // The hashes of the files that it may read.
  std::set<std::string> readable;
  absl::Duration timeout;
};

struct ChildEnd {
  // TIMED_OUT, OUT_OF_MEMORY or CRASHED, or UNSPECIFIED if it said all that was wanted.
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  // Such as "was killed by SIGABRT".
  std::string cause;
  std::string log;
  // It ended as it would if an operator or the kernel had killed it, so it may be blameless.
  bool was_killed = false;
  wire::Finished finished;
};

// Errors are UNAVAILABLE if the worker failed, and CANCELLED after a stop. What the child's job
// does is never an error. Not thread-safe.
class Child {
 public:
  // `worker` must outlive the child. Returns FAILED_PRECONDITION if it can't get ready.
  static absl::StatusOr<std::unique_ptr<Child>> Start(WorkerProcess& worker,
                                                      const wire::StartChild& start);

  Child(WorkerProcess& worker, bool reused, Descriptor socket, Descriptor log);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Requires alive(). The child stays alive only if it finished as reusable.
  absl::StatusOr<ChildEnd> Serve(const ChildSpec& spec, const FileSource& files,
                                 const std::stop_token& stop, MessageSink consume);

  bool alive() const { return alive_; }
  const std::string& gpu_name() const { return gpu_name_; }

 private:
  absl::Status AwaitReady();
  absl::StatusOr<wire::Finished> Converse(const ChildSpec& spec, const FileSource& files,
                                          MessageSink consume);
  absl::Status SendFile(const std::string& sha256, const FileSource& files);
  // Ends the child after `talk` went wrong, and says how.
  absl::StatusOr<ChildEnd> Explain(const absl::Status& talk, absl::Duration timeout);
  // Has the worker end the child, and doesn't wait for that.
  void Dismiss();

  // Waits on the socket, while it drains the log and watches the clock and the stop token.
  absl::Status Wait(int fd, short events);
  void DrainLog();

  WorkerProcess& worker_;
  const bool reused_;
  bool alive_ = true;
  Channel channel_;
  Descriptor log_socket_;
  Descriptor stopped_;
  absl::Time deadline_;
  std::string log_;
  std::string gpu_name_;
};

}  // namespace census
