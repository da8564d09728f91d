#pragma once

#include <filesystem>
#include <string>
#include <variant>

#include "server/access/admission.h"
#include "server/access/tls.h"
#include "server/scheduler/scheduler.h"

namespace census {

// Which half of the work a server does.
enum class Duty : uint8_t { kAll, kApi, kWorker };

struct Flags {
  std::filesystem::path config;
  Duty mode = Duty::kAll;
  std::string listen = "127.0.0.1:7410";
  // Empty for no HTTP server.
  std::string http = "127.0.0.1:7411";
  // Each is empty for none.
  std::string health;
  std::string metrics;
  // Unused if the store has a URL.
  std::filesystem::path data;
  PostgresOptions store;
  std::filesystem::path admin_token_file;
  TlsFiles tls;
  // Listen beyond loopback without TLS and tokens.
  bool insecure = false;
  absl::Duration drain_timeout = absl::Seconds(10);
  absl::Duration stall_timeout = absl::Seconds(60);

  // The client uses these four. Serve one client, until standard input ends.
  bool is_private = false;
  // With that: from the store itself and without workers, rather than from a temporary one.
  bool is_visit = false;
  // Instead of serving, make this backup the store.
  std::filesystem::path restore;
  // Instead of serving, copy the store in `data` into `store`.
  bool is_copy = false;

  std::string log_level = "info";
  std::string log_format = "text";
  Admission::Options admission;
  Scheduler::Options scheduler;
};

// Returns an exit status instead, after it has printed the help, completions or a usage error.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace census
