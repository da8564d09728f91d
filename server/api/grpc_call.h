// Calls arrive as raw bytes, so that nothing is read or parsed for a caller whom admission refuses.

#pragma once

#include <atomic>
#include <string>

#include <grpcpp/server_context.h>
#include <grpcpp/support/sync_stream.h>

#include "server/access/admission.h"
#include "server/api/api_call.h"
#include "server/api/stall_watch.h"

namespace census {

// Not thread-safe.
class GrpcCall final : public Stream {
 public:
  using Bytes = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  // What all calls of a server have in common.
  struct Shared {
    Admission& admission;
    StallWatch stalls;
    // Where it listens: HOST:PORT, as it was given, but with the actual port.
    std::function<std::string()> address;
    std::atomic<bool> stopping = false;
  };

  GrpcCall(Shared& shared, grpc::ServerContext& context, Bytes& bytes)
      : shared_(shared), context_(context), bytes_(bytes) {}

  // Returns Admission's refusal. The methods of Stream require that this has succeeded.
  absl::Status Admit(v1::Role needed, CallKind kind);

  const Caller& caller() const override { return pass_.caller; }
  absl::Status Interruption() override;
  absl::StatusOr<bool> Read(google::protobuf::Message& message) override;
  absl::Status Write(const google::protobuf::Message& message) override;

  // The status to end the call with.
  grpc::Status Finish(const absl::Status& status);

 private:
  Credentials Shown() const;
  bool Transfer(absl::FunctionRef<bool()> transfer);

  Shared& shared_;
  grpc::ServerContext& context_;
  Bytes& bytes_;
  Admission::Pass pass_;
  v1::Role needed_ = v1::ROLE_ADMIN;
  absl::Time identified_at_;
  bool has_sent_headers_ = false;
};

}  // namespace census
