#include "server/daemon/flags.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include <CLI/CLI.hpp>

#include "proto/support/usage.h"
#include "server/daemon/settings.h"
#include "server/ipc/cgroup.h"

namespace census {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> kKernels = {"default", "avx2", "avx512"};

// A warm worker, and a usual job in it.
constexpr int64_t kBytesPerWorker = 1024 * limits::kMiB;

int AffordableWorkers() {
  cpu_set_t cores;
  const int wanted = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return ReadCgroupLimits().Affordable(wanted, kBytesPerWorker);
}

fs::path DefaultDataFolder() {
  if (const char* data = std::getenv("XDG_DATA_HOME")) return fs::path(data) / "census";
  if (const char* home = std::getenv("HOME")) return fs::path(home) / ".local/share/census";
  return "census-data";
}

CLI::Option* AddSeconds(CLI::App& app, const std::string& flag, absl::Duration& duration, int least,
                        const std::string& help, int most = 3600) {
  return app
      .add_option_function<int>(
          flag, [&duration](int seconds) { duration = absl::Seconds(seconds); }, help)
      ->check(CLI::Range(least, most))
      ->default_str(std::to_string(absl::ToInt64Seconds(duration)));
}

void AddReplicaFlags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Replicas");
  app.add_option("--store", flags.store.url, "postgresql://… to share a store, rather than --data")
      ->type_name("URL");
  app.add_option_function<std::string>(
         "--mode",
         [&flags](const std::string& name) {
           if (name != "all") flags.mode = name == "api" ? Duty::kApi : Duty::kWorker;
         },
         "Only answer callers, or only run jobs")
      ->check(CLI::IsMember({"all", "api", "worker"}))
      ->default_str("all");
  app.add_option("--store-connections", flags.store.connections, "To PostgreSQL, besides two")
      ->check(CLI::Range(1, 1024));
  AddSeconds(app, "--lease", flags.store.lease, 1,
             "Seconds until a silent replica's jobs are taken over");
}

void AddAccessFlags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Access");
  app.add_option("--tls-cert", flags.tls.certificate,
                 "PEM certificate chain, for gRPC and the pages")
      ->type_name("FILE");
  app.add_option("--tls-key", flags.tls.key, "Its PEM key")->type_name("FILE");
  app.add_option("--tls-client-ca", flags.tls.client_ca,
                 "Require client certificates that this PEM authority signed")
      ->type_name("FILE");
  app.add_option("--admin-token-file", flags.admin_token_file,
                 "Make its text the secret of the token 'admin'")
      ->type_name("FILE");
  app.add_flag("--public-read", flags.admission.public_read, "Let callers without a token read");
  app.add_flag("--insecure", flags.insecure,
               "Listen beyond loopback without TLS or tokens, and without tokens trust everyone");
  app.add_flag("--allow-unsandboxed", flags.scheduler.pool.examiner.runner.worker.allow_unsandboxed,
               "Run code even if the sandbox fails its test");
}

void AddLimitFlags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Limits");
  const auto add = [&](const char* flag, auto& limit, const char* help) {
    app.add_option(flag, limit, help)->check(CLI::Range(1, 1 << 24));
  };
  Backlog::Options& backlog = flags.scheduler.backlog;
  add("--bucket-capacity", backlog.bucket_capacity, "Jobs that may wait in one bucket");
  add("--max-backlog", backlog.max_jobs, "Refuse submissions while this many jobs wait");
  add("--max-submissions", backlog.max_scans, "Or while this many wait to be parsed");
  add("--max-uploads", flags.admission.max_uploads, "Open at once. A token gets a quarter");
  add("--max-watchers", flags.admission.max_watchers, "The same");
  add("--requests-per-minute", flags.admission.default_quota.requests_per_minute,
      "For a token that sets none, and for the public as a whole");
  add("--max-queued-jobs", flags.admission.default_quota.max_queued_jobs,
      "For a token that sets none");
  add("--max-stored-mib", flags.admission.default_quota.max_stored_mib,
      "Of uploaded files, for a token that sets none");
  AddSeconds(app, "--keep-uploads", flags.scheduler.upload_lifetime, 1,
             "Seconds until an upload that no submission needs is erased", 1 << 24);
  AddSeconds(app, "--stall-timeout", flags.stall_timeout, 1,
             "Seconds for a caller to send or take one message");
  AddSeconds(app, "--drain-timeout", flags.drain_timeout, 0,
             "Seconds for running jobs to finish after SIGTERM");
}

// After the settings, since the two of a pair may come from different places.
void CheckTogether(const Flags& flags) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw CLI::ValidationError(message);
  };
  const TlsFiles& tls = flags.tls;
  require(tls.certificate.empty() || !tls.key.empty(), "--tls-cert requires --tls-key");
  require(tls.key.empty() || !tls.certificate.empty(), "--tls-key requires --tls-cert");
  require(tls.client_ca.empty() || !tls.key.empty(), "--tls-client-ca requires --tls-cert");
  require(flags.mode == Duty::kAll || !flags.store.url.empty() || flags.is_private,
          "--mode api and --mode worker require --store, which other replicas share");
  require(!flags.is_copy || !flags.store.url.empty(), "a copy requires --store");
}

// What torch itself would take from the environment, which workers don't inherit.
std::string InheritedKernels() {
  const char* given = std::getenv("ATEN_CPU_CAPABILITY");
  return given != nullptr && std::ranges::count(kKernels, std::string_view(given)) > 0 ? given : "";
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags{.data = DefaultDataFolder()};
  Scheduler::Options& scheduler = flags.scheduler;
  PoolOptions& pool = scheduler.pool;
  Runner::Options& runner = pool.examiner.runner;
  pool.workers = AffordableWorkers();
  runner.worker.cpu_kernels = InheritedKernels();
  runner.worker.program = fs::read_symlink("/proc/self/exe").replace_filename("census-worker");
  int64_t memory = runner.job_memory_bytes / static_cast<int64_t>(limits::kMiB);

  CLI::App app("Runs the Census server until it is interrupted.", "census serve");
  app.failure_message(DescribeBadUsage);
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", CENSUS_VERSION);
  app.add_option("--config", flags.config, "A TOML file whose keys are these flags' names")
      ->type_name("FILE");
  app.add_option("--listen", flags.listen, "gRPC address: HOST:PORT or unix:PATH");
  app.add_option("--http", flags.http, "Pages and /metrics: HOST:PORT, or '' for none");
  app.add_option("--health", flags.health, "Also gRPC health alone, without TLS: HOST:PORT");
  app.add_option("--metrics", flags.metrics,
                 "Also /metrics alone, without TLS or token: HOST:PORT");
  app.add_option("--data", flags.data, "Folder of the store")->type_name("DIR");
  app.add_option("--workers", pool.workers, "Jobs that run at once, unless --device names GPUs")
      ->check(CLI::Range(1, 1024));
  std::string isolation = "fork";
  app.add_option("--isolation", isolation, "A process for each run, or one for many")
      ->check(CLI::IsMember({"fork", "reuse"}));
  app.add_option("--reuse-jobs", runner.jobs_per_child,
                 "Runs after which a reused process is replaced")
      ->check(CLI::Range(1, 1 << 24));
  std::string device = "auto";
  app.add_option("--device", device, "auto, cpu, cuda, or some GPUs as cuda:0,1")
      ->check([](const std::string& text) {
        return std::string(ParseDeviceChoice(text).status().message());
      });
  app.add_option("--workers-per-gpu", pool.workers_per_gpu, "Jobs that run at once on each GPU")
      ->check(CLI::Range(1, 64));
  app.add_option("--gpu-memory-share", pool.gpu_memory_share,
                 "Of a GPU's memory, for each worker. By default, 0.9 split evenly")
      ->check(CLI::Range(0.001, 1.0));
  AddSeconds(app, "--timeout", scheduler.default_timeout, 1,
             "Seconds for a fit or a run, unless a submission says");
  app.add_option("--job-memory", memory, "MiB that a job may use above the worker's baseline")
      ->check(CLI::Range(64, 1 << 22));
  app.add_option("--python-path", runner.worker.python_path,
                 "Folders with further packages for jobs, separated by ':'")
      ->delimiter(':')
      ->check(CLI::ExistingDirectory);
  app.add_option("--preload", pool.examiner.preload,
                 "Packages that a worker imports once, rather than each job, separated by ','")
      ->delimiter(',');
  app.add_option("--cpu-kernels", runner.worker.cpu_kernels,
                 "Pin torch's CPU kernels, so that different machines have one profile")
      ->check(CLI::IsMember(std::vector<std::string>(kKernels.begin(), kKernels.end())));
  app.add_option("--log-level", flags.log_level, "Least level to log")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
  app.add_option("--log-format", flags.log_format, "Form of a log line")
      ->check(CLI::IsMember({"text", "json"}));
  AddReplicaFlags(app, flags);
  AddAccessFlags(app, flags);
  AddLimitFlags(app, flags);
  app.add_flag("--private", flags.is_private)->group("");
  app.add_option("--environment", runner.worker.environment)->group("")->needs("--private");
  app.add_option("--project", runner.worker.project)->group("")->needs("--private");
  app.add_flag("--visit", flags.is_visit)->group("");
  app.add_flag("--copy", flags.is_copy)->group("");
  app.add_option("--restore", flags.restore)->group("");
  app.footer(
      "Each flag is also a variable: --log-level is CENSUS_LOG_LEVEL. A flag beats a variable, "
      "which beats\n"
      "the config file.\n\n"
      "Examples:\n"
      "  census serve\n"
      "  census serve --listen 127.0.0.1:9000 --data ./data --workers 4 --log-format json\n"
      "  census serve --listen 0.0.0.0:7410 --tls-cert server.pem --tls-key server.key\n"
      "  census serve --store postgresql://census@db.example/census --mode worker");
  app.get_formatter()->enable_footer_formatting(false);
  if (argc > 1 && argv[1] == kCompleteCommand) {
    Complete(app, {argv + 2, argv + argc}, std::cout);
    return 0;
  }
  try {
    app.parse(argc, argv);
    const bool names_folder = app.count("--data") > 0 && app.count("--store") == 0;
    ApplySettings(app, flags.config);
    // A flag beats the settings. Only a copy has two stores.
    if (names_folder && !flags.is_copy) flags.store.url.clear();
    CheckTogether(flags);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  // Each worker takes seconds to start, which one census rarely repays beyond a few.
  if (flags.is_private && app.count("--workers") == 0) pool.workers = std::min(pool.workers, 8);
  flags.admission.trusts_all = flags.insecure;
  runner.reuse = isolation == "reuse";
  pool.device = ParseDeviceChoice(device).value();
  runner.job_memory_bytes = memory * static_cast<int64_t>(limits::kMiB);
  return flags;
}

}  // namespace census
