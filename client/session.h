#pragma once

#include <functional>
#include <optional>

#include "client/commands.h"
#include "client/connection.h"
#include "client/private_server.h"

namespace census::client {

// A connection to the server that the options name, or else to a private one. Throws Error.
class Session {
 public:
  explicit Session(const Options& options);

  Connection& connection() { return connection_; }

  // Uploads and submits, shows progress, and passes on each result. Returns the finished
  // submission.
  v1::Submission Examine(const Bundle& bundle,
                         const std::function<void(const v1::Member&)>& on_result);

 private:
  const Options& options_;
  std::optional<PrivateServer> private_server_;
  Connection connection_;
};

// Throws Error, with the nearest names, if the submission didn't find all that it was asked for.
void RequireAllFound(const v1::Submission& submission);

}  // namespace census::client
