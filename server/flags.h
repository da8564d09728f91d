#pragma once

#include <filesystem>
#include <string>
#include <variant>

#include "server/scheduler/scheduler.h"

namespace census {

struct Flags {
  std::string listen = "127.0.0.1:7410";
  // Empty for no HTTP server.
  std::string http = "127.0.0.1:7411";
  std::filesystem::path data;
  // Serve one client from a temporary folder, until standard input ends.
  bool is_private = false;
  std::string log_level = "info";
  std::string log_format = "text";
  Scheduler::Options scheduler;
};

// Returns an exit status instead, after it has printed the help or a usage error.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace census
