#pragma once

#include <optional>
#include <string>

#include <absl/time/time.h>
#include <google/protobuf/duration.pb.h>

#include "client/project/bundle.h"
#include "client/report/document.h"
#include "client/rpc/channel.h"

namespace census::client {

// The flags that several commands share.
struct Options {
  Selection selection;
  // Empty for a private server.
  std::string server;
  // With a private server: the data folder to work on, and no workers. Empty for the default one.
  std::optional<std::filesystem::path> data;
  // With that: a PostgreSQL store to work on instead, if it is not empty.
  std::string store;
  // With a private server: folders with further packages.
  std::vector<std::string> python_path;
  // With a private server: the checkout of which several versions are run.
  std::filesystem::path project;
  std::string token;
  TlsOptions tls;
  // For the whole command.
  absl::Time deadline = absl::InfiniteFuture();
  // For each implementation.
  std::optional<google::protobuf::Duration> timeout;
  v1::Device device = v1::DEVICE_UNSPECIFIED;
  Format format = Format::kText;
};

}  // namespace census::client
