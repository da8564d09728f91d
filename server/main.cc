// censusd: wires the parts together, and takes them down in reverse order.

#include <malloc.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>

#include <absl/cleanup/cleanup.h>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <spdlog/spdlog.h>

#include "server/api/grpc_server.h"
#include "server/core/battery.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/flags.h"
#include "server/ipc/scratch.h"
#include "server/logging.h"
#include "server/web/http_server.h"
#include "server/web/site.h"

namespace census {
namespace {

// Call this before any thread starts, so that all inherit the mask.
Descriptor CatchStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

void AwaitStop(const Descriptor& signals, bool or_end_of_input) {
  std::array<pollfd, 2> fds = {{{.fd = signals.get(), .events = POLLIN},
                                {.fd = or_end_of_input ? STDIN_FILENO : -1, .events = POLLIN}}};
  while (poll(fds.data(), fds.size(), -1) < 0) {
  }
}

absl::Status Serve(const Flags& flags, const Descriptor& signals) {
  Metrics metrics;
  ASSIGN_OR_RETURN(const auto store, Store::Open(flags.data));
  ASSIGN_OR_RETURN(const auto scheduler, Scheduler::Create(flags.scheduler, *store, metrics));
  Handlers handlers(*store, *scheduler);
  ASSIGN_OR_RETURN(const auto grpc, GrpcServer::Start(flags.listen, handlers, metrics));

  Site site(handlers, *store, *scheduler, metrics);
  std::unique_ptr<HttpServer> http;
  if (!flags.http.empty()) {
    ASSIGN_OR_RETURN(http, HttpServer::Start(flags.http, std::bind_front(&Site::Respond, &site)));
  }

  spdlog::info("serving {} with {} workers, battery {}, profile {}", flags.data.string(),
               scheduler->info().worker_count(), battery::Id(),
               ProfileKey(scheduler->info().profiles(0)));
  // Scripts wait for these lines, and learn the ports from them.
  std::cout << "grpc " << grpc->address() << '\n';
  if (http) std::cout << "http " << http->address() << '\n';
  std::cout.flush();

  AwaitStop(signals, flags.is_private);
  spdlog::info("stopping");
  return absl::OkStatus();
}

absl::Status ServePrivately(Flags flags, const Descriptor& signals) {
  ASSIGN_OR_RETURN(flags.data, MakeScratchFolder("census"));
  const absl::Cleanup remove = [&] { RemoveScratchFolder(flags.data); };
  flags.listen = "unix:" + (flags.data / "grpc").string();
  flags.http.clear();
  return Serve(flags, signals);
}

}  // namespace
}  // namespace census

int main(int argc, char** argv) {
  const auto parsed = census::ParseFlags(argc, argv);
  const auto* flags = std::get_if<census::Flags>(&parsed);
  if (flags == nullptr) return *std::get_if<int>(&parsed);

  // By default each thread would keep what its largest answer took.
  mallopt(M_ARENA_MAX, 2);
  const census::Descriptor signals = census::CatchStopSignals();
  census::ConfigureLogging(flags->log_level, flags->log_format == "json");
  // gRPC's own log would break the format of ours, and its errors reach us as statuses anyway.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);

  const absl::Status status =
      flags->is_private ? census::ServePrivately(*flags, signals) : census::Serve(*flags, signals);
  if (status.ok()) return 0;
  spdlog::error("{}", status.message());
  return absl::IsInvalidArgument(status) ? 2 : 3;
}
