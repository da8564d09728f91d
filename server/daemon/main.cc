// censusd: wires the parts together, and takes them down in reverse order.

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include <absl/cleanup/cleanup.h>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <spdlog/spdlog.h>

#include "proto/support/loopback.h"
#include "proto/support/words.h"
#include "server/access/secret_file.h"
#include "server/core/battery.h"
#include "server/core/limits.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/daemon/flags.h"
#include "server/daemon/listeners.h"
#include "server/daemon/logging.h"
#include "server/daemon/stop_signals.h"
#include "server/daemon/sweeper.h"
#include "server/daemon/upgrader.h"
#include "server/ipc/scratch.h"
#include "server/store/backup.h"
#include "server/store/copy.h"
#include "server/store/sql/postgres_connection.h"

namespace census {
namespace {

// After the drain, for closing connections and ending workers.
constexpr absl::Duration kExitTimeout = absl::Seconds(5);

void PrepareProcess() {
  // By default each thread would keep what its largest answer took.
  mallopt(M_ARENA_MAX, 2);
  // And this would rise with each large output, until all of those came from a heap that stays.
  mallopt(M_MMAP_THRESHOLD, limits::kMiB / 4);
  // A closed socket and a file at its size limit are errors to handle.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::ignore = std::signal(number, SIG_IGN);
  // The usual 1,024 descriptors are fewer than the connections that the limits allow.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  // gRPC's own log would break the format of ours, and its errors reach us as statuses anyway.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
}

// It has no password.
std::string NameOfStore(const Flags& flags) {
  return flags.store.url.empty() ? flags.data.string()
                                 : DescribePostgres(flags.store.url).value_or("");
}

absl::Status CheckExposure(const Flags& flags, const Tls& tls, const Store& store,
                           bool has_tokens) {
  if (!has_tokens && !flags.insecure && flags.listen.starts_with("unix-abstract:")) {
    return absl::InvalidArgumentError(
        "any local user can reach an abstract socket. Make a token first, or listen on unix:PATH");
  }
  std::vector<std::string> lacking;
  if (!tls.enabled()) lacking.emplace_back("TLS (--tls-cert and --tls-key)");
  if (!has_tokens)
    lacking.push_back(
        absl::StrCat("a token (--admin-token-file, or census token create NAME --role admin ",
                     store.is_shared() ? "--store URL" : "--data " + flags.data.string(), ")"));
  for (const std::string& address : {flags.listen, flags.http}) {
    if (lacking.empty() || address.empty() || IsLoopback(address)) continue;
    const std::string problem =
        absl::StrCat("listening on ", address, " needs ", absl::StrJoin(lacking, " and "));
    if (!flags.insecure)
      return absl::InvalidArgumentError(problem + ". On a network that you trust, give --insecure");
    spdlog::warn("{}, but --insecure was given", problem);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const Flags& flags) {
  if (!flags.store.url.empty()) return Store::Join(flags.store);
  return flags.is_visit ? Store::Visit(flags.data) : Store::Open(flags.data);
}

// Files that no job may be able to read.
std::vector<std::filesystem::path> SecretsOf(const Flags& flags) {
  std::vector<std::filesystem::path> secrets = {flags.tls.key, flags.admin_token_file,
                                                flags.config};
  if (flags.store.url.empty()) secrets.push_back(Store::FileIn(flags.data));
  std::erase(secrets, "");
  return secrets;
}

absl::StatusOr<std::unique_ptr<Scheduler>> StartScheduler(const Flags& flags, Store& store,
                                                          Metrics& metrics) {
  Scheduler::Options options = flags.scheduler;
  options.has_workers = flags.mode != Duty::kApi;
  options.lease = flags.store.lease;
  options.serves_metrics = !flags.http.empty() || !flags.metrics.empty();
  options.pool.examiner.runner.worker.secrets = SecretsOf(flags);
  ASSIGN_OR_RETURN(auto scheduler, Scheduler::Create(options, store, metrics));
  const v1::GetServerInfoResponse& info = scheduler->info();
  std::string summary = absl::StrCat(info.worker_count(), " workers, battery ", battery::Id());
  if (options.has_workers) {
    absl::StrAppend(&summary, ", profile ", ProfileKey(info.profiles(0)), ", sandbox ",
                    absl::StrJoin(info.sandbox(), "+"));
  }
  spdlog::info("serving {} with {}", NameOfStore(flags), summary);
  return scheduler;
}

// Gives running jobs time to finish, unless another signal comes. The rest run at the next start.
void Drain(Scheduler& scheduler, const StopSignals& signals, absl::Duration timeout) {
  scheduler.Drain();
  const absl::Time deadline = absl::Now() + timeout;
  while (scheduler.Levels().busy_workers > 0 && absl::Now() < deadline) {
    if (signals.Await(2, absl::Milliseconds(20))) return;
  }
}

absl::Status Serve(const Flags& flags, const StopSignals& signals) {
  // What it makes is its user's alone, a Unix socket too.
  const mode_t given_mask = umask(S_IRWXG | S_IRWXO);
  Metrics metrics;
  ASSIGN_OR_RETURN(const Tls tls, ReadTls(flags.tls));
  ASSIGN_OR_RETURN(const auto store, OpenStore(flags));
  if (!flags.admin_token_file.empty()) {
    ASSIGN_OR_RETURN(const std::string secret, ReadSecret(flags.admin_token_file));
    RETURN_IF_ERROR(store->tokens().SetAdmin(secret));
  }
  ASSIGN_OR_RETURN(const Tokens::Lookup tokens, store->tokens().Find(""));
  RETURN_IF_ERROR(CheckExposure(flags, tls, *store, tokens.any_exists));
  ASSIGN_OR_RETURN(const auto scheduler, StartScheduler(flags, *store, metrics));
  ASSIGN_OR_RETURN(const auto listeners, Listeners::Open(flags, tls, *store, *scheduler, metrics));
  if (std::string_view path = flags.listen; (tokens.any_exists || flags.insecure) &&
                                            !flags.is_private &&
                                            absl::ConsumePrefix(&path, "unix:")) {
    chmod(std::string(path).c_str(), ACCESSPERMS & ~given_mask);
  }
  std::optional<Sweeper> sweeper;
  std::optional<Upgrader> upgrader;
  if (!flags.is_private) {
    sweeper.emplace(store->unused_files(), flags.scheduler.upload_lifetime);
    upgrader.emplace(*store, *scheduler);
  }
  // Scripts wait for these lines, and learn the ports from them.
  std::cout << listeners->Addresses() << std::flush;

  signals.Await(1);
  spdlog::info("stopping");
  upgrader.reset();
  listeners->AnnounceStop();
  Drain(*scheduler, signals, flags.drain_timeout);
  return absl::OkStatus();
}

absl::Status ServePrivately(Flags flags, const StopSignals& signals) {
  ASSIGN_OR_RETURN(const std::filesystem::path folder, MakeScratchFolder("census"));
  const absl::Cleanup remove = [&] { RemoveScratchFolder(folder); };
  // The environment and its config file may be those of a public server.
  if (!flags.is_visit) {
    flags.data = folder;
    flags.store.url.clear();
  }
  flags.mode = flags.is_visit ? Duty::kApi : Duty::kAll;
  // A socket's path must be short, and fit into a URL. TMPDIR may be neither.
  const Descriptor place(open(folder.c_str(), O_PATH | O_CLOEXEC));
  flags.listen = absl::StrCat("unix:", std::filesystem::canonical("/proc/self").string(), "/fd/",
                              place.get(), "/grpc");
  // It lasts only as long as its client.
  flags.scheduler.upload_lifetime = absl::InfiniteDuration();
  flags.http = flags.health = flags.metrics = "";
  flags.tls = {};
  flags.admin_token_file.clear();
  flags.admission.always_open = true;
  flags.drain_timeout = absl::ZeroDuration();
  return Serve(flags, signals);
}

absl::Status Run(Flags flags) {
  if (flags.is_copy) {
    ASSIGN_OR_RETURN(const int64_t rows, CopyToPostgres(flags.data, flags.store));
    std::cout << "Copied " << rows << " rows from " << flags.data.string() << " to "
              << NameOfStore(flags) << ".\n";
    return absl::OkStatus();
  }
  if (!flags.restore.empty()) {
    if (!flags.store.url.empty())
      return absl::InvalidArgumentError("a backup is restored into a folder. Name one with --data");
    ASSIGN_OR_RETURN(const int tokens, RestoreBackup(flags.restore, flags.data));
    std::cout << "Restored the store in " << flags.data.string() << ".\n";
    if (tokens > 0) {
      std::cout << "It has " << Count(tokens, "token")
                << " that may have been revoked since the backup, so none works yet. Name those "
                   "that should, or give --all:\n  census token confirm NAME... --data "
                << flags.data.string() << '\n';
    }
    return absl::OkStatus();
  }
  if (flags.mode == Duty::kWorker) flags.listen = flags.http = "";
  const StopSignals signals(/*or_end_of_input=*/flags.is_private,
                            flags.drain_timeout + kExitTimeout);
  return flags.is_private ? ServePrivately(flags, signals) : Serve(flags, signals);
}

}  // namespace
}  // namespace census

int main(int argc, char** argv) try {
  const auto parsed = census::ParseFlags(argc, argv);
  const auto* flags = std::get_if<census::Flags>(&parsed);
  if (flags == nullptr) return *std::get_if<int>(&parsed);

  census::PrepareProcess();
  census::ConfigureLogging(flags->log_level, flags->log_format == "json");
  const absl::Status status = census::Run(*flags);
  if (status.ok()) return 0;
  spdlog::error("{}", status.message());
  return absl::IsInvalidArgument(status) ? 2 : 3;
} catch (const std::exception& error) {
  std::cerr << "censusd: " << error.what() << '\n';
  return 3;
}
