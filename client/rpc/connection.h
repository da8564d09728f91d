#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include "census/v1/service.pb.h"
#include "client/project/bundle.h"
#include "client/rpc/channel.h"

namespace census::client {

// The API, with retries. While the server is away or full, a call is made again after a growing
// pause or the one that the server asks for, and a stream is resumed from its cursor. Methods throw
// Error. Several threads may use Call and Upload at once.
class Connection {
 public:
  struct Options {
    std::string address;
    std::string token;
    TlsOptions tls;
    // If there is one, retries go on until then.
    absl::Time deadline = absl::InfiniteFuture();
    bool retries = true;
  };

  explicit Connection(Options options);
  ~Connection();

  // The unary RPC that takes this request. It must be safe to repeat.
  template <typename Response>
  Response Call(const google::protobuf::Message& request) {
    Response response;
    Call(request, response);
    return response;
  }

  // Every page of a list, as one.
  template <typename Response, typename Request>
  Response CallForAll(Request request) {
    request.set_page_size(1000);
    Response all;
    do {
      all.clear_next_page_token();
      all.MergeFrom(Call<Response>(request));
      request.set_page_token(all.next_page_token());
    } while (!all.next_page_token().empty());
    return all;
  }

  // Sends those of the bundle's files that the server lacks, and returns whether there were any.
  bool Upload(const Bundle& bundle);

  // Both pass on each event until the stream ends.
  void Watch(v1::WatchSubmissionRequest request,
             absl::FunctionRef<void(const v1::WatchSubmissionResponse&)> on_event);
  void Watch(v1::WatchCensusRequest request,
             absl::FunctionRef<void(const v1::WatchCensusResponse&)> on_event);

  // A broken stream begins again, and `begin` is called each time.
  void Backup(absl::FunctionRef<void()> begin, absl::FunctionRef<void(std::string_view)> on_data);

 private:
  class Stub;

  void Call(const google::protobuf::Message& request, google::protobuf::Message& response);

  std::unique_ptr<Stub> stub_;
  std::mutex uploading_;
};

std::string NewRequestId();

}  // namespace census::client
