// The commands, once their flags are parsed. They print to stdout, and throw Error.

#pragma once

#include <optional>
#include <string>

#include <google/protobuf/duration.pb.h>

#include "client/bundle.h"
#include "client/document.h"

namespace census::client {

struct Options {
  Selection selection;
  // Empty for a private server.
  std::string server;
  std::optional<google::protobuf::Duration> timeout;
  Format format = Format::kText;
};

// `run` and `submit`.
void TakeCensus(const Options& options);

void Show(const Options& options, const std::string& name, const std::string& battery);

void List(const Options& options);

// Each side is FILE:SYMBOL, an archive, or a member's id. Returns whether they are the same.
bool Diff(const Options& options, const std::string& a, const std::string& b);

// Adds what the fit finds to census.toml in the current folder.
void Init(const Options& options);

}  // namespace census::client
