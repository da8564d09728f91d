#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "census/v1/service.pb.h"
#include "client/bundle.h"

namespace census::client {

// The API as the commands need it. Methods throw Error.
class Connection {
 public:
  // A stream that breaks is resumed if the server is back within `restart_patience`.
  Connection(const std::string& address, absl::Duration restart_patience);
  ~Connection();

  // Sends those of the bundle's files that the server lacks.
  void Upload(const Bundle& bundle);
  v1::Submission Submit(v1::SubmitRequest request);

  // Passes on each event, and returns the submission once it has ended.
  v1::Submission Watch(const std::string& submission_id,
                       const std::function<void(const v1::WatchSubmissionResponse&)>& on_event);

  v1::Diff Diff(const v1::DiffRequest& request);
  v1::Census GetCensus(const std::string& name, const std::string& battery = "");
  std::vector<v1::CensusEntry> ListCensuses();

 private:
  struct Stub;
  std::unique_ptr<Stub> stub_;
  absl::Duration restart_patience_;
};

}  // namespace census::client
