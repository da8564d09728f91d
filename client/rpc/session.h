#pragma once

#include <functional>
#include <optional>

#include "client/options.h"
#include "client/rpc/connection.h"
#include "client/rpc/private_server.h"

namespace census::client {

// A connection to the server that the options name, or else to a private one. Throws Error.
class Session {
 public:
  // None for a call that may have taken effect though its answer was lost.
  enum class Retries : uint8_t { kYes, kNone };

  explicit Session(const Options& options, Retries retries = Retries::kYes);

  using ResultSink = std::function<void(const v1::Member&)>;

  Connection& connection() { return connection_; }

  // Names the repositories, uploads and submits. Returns the submission as it was queued.
  v1::Submission Submit(const Bundle& bundle);
  // Shows progress, and passes on each result. Returns the submission once it is done.
  v1::Submission Await(const std::string& submission_id, const ResultSink& on_result);
  v1::Submission Examine(const Bundle& bundle, const ResultSink& on_result) {
    return Await(Submit(bundle).id(), on_result);
  }

  v1::Census GetCensus(const std::string& name, const std::string& battery = "");

 private:
  v1::Submission SubmitAsNamed(const Bundle& bundle);

  const Options& options_;
  std::optional<PrivateServer> private_server_;
  Connection connection_;
};

void WarnOf(const google::protobuf::RepeatedPtrField<v1::Omission>& omissions);

// Throws Error, with the nearest names, if the submission didn't find all that it was asked for.
void RequireAllFound(const v1::Submission& submission);
// The same, if there is any such name.
void RejectAny(const google::protobuf::RepeatedPtrField<v1::UnknownName>& unknown_names);

}  // namespace census::client
