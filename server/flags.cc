#include "server/flags.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include <CLI/CLI.hpp>

namespace census {
namespace {

namespace fs = std::filesystem;

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

fs::path DefaultDataFolder() {
  if (const char* data = std::getenv("XDG_DATA_HOME")) return fs::path(data) / "census";
  if (const char* home = std::getenv("HOME")) return fs::path(home) / ".local/share/census";
  return "census-data";
}

CLI::Option* AddSeconds(CLI::App& app, const std::string& flag, absl::Duration& duration, int least,
                        const std::string& help) {
  return app
      .add_option_function<int>(
          flag, [&duration](int seconds) { duration = absl::Seconds(seconds); }, help)
      ->check(CLI::Range(least, 3600))
      ->default_str(std::to_string(absl::ToInt64Seconds(duration)));
}

void AddAccessFlags(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Access");
  CLI::Option* certificate = app.add_option("--tls-cert", flags.tls.certificate,
                                            "PEM certificate chain, for gRPC and the pages")
                                 ->type_name("FILE");
  certificate->needs(app.add_option("--tls-key", flags.tls.key, "Its PEM key")
                         ->type_name("FILE")
                         ->needs(certificate));
  app.add_option("--tls-client-ca", flags.tls.client_ca,
                 "Require client certificates that this PEM authority signed")
      ->type_name("FILE")
      ->needs(certificate);
  app.add_flag("--public-read", flags.gate.public_read, "Let callers without a token read");
  app.add_flag("--insecure", flags.insecure, "Listen beyond loopback without TLS or tokens");
  app.add_flag("--allow-unsandboxed", flags.scheduler.pool.examiner.runner.worker.allow_unsandboxed,
               "Run code even if the sandbox fails its test")
      ->envname("CENSUS_ALLOW_UNSANDBOXED");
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
  add("--max-uploads", flags.gate.max_uploads, "Open at once. A token gets a quarter");
  add("--max-watchers", flags.gate.max_watchers, "The same");
  add("--requests-per-minute", flags.gate.default_quota.requests_per_minute,
      "For a token that sets none, and for the public as a whole");
  add("--max-queued-jobs", flags.gate.default_quota.max_queued_jobs, "For a token that sets none");
  AddSeconds(app, "--stall-timeout", flags.stall_timeout, 1,
             "Seconds for a caller to send or take one message");
  AddSeconds(app, "--drain-timeout", flags.drain_timeout, 0,
             "Seconds for running jobs to finish after SIGTERM")
      ->envname("CENSUS_DRAIN_TIMEOUT");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags{.data = DefaultDataFolder()};
  Scheduler::Options& scheduler = flags.scheduler;
  PoolOptions& pool = scheduler.pool;
  Runner::Options& runner = pool.examiner.runner;
  pool.workers = UsableCores();
  runner.worker.program = fs::read_symlink("/proc/self/exe").replace_filename("census-worker");
  int64_t memory = runner.job_memory_bytes / static_cast<int64_t>(limits::kMiB);

  CLI::App app("Runs the Census server until it is interrupted.", "census serve");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", CENSUS_VERSION);
  app.add_option("--listen", flags.listen, "gRPC address: HOST:PORT or unix:PATH");
  app.add_option("--http", flags.http, "Pages and /metrics: HOST:PORT, or '' for none");
  app.add_option("--data", flags.data, "Folder of the store")->type_name("DIR");
  app.add_option("--workers", pool.workers, "Jobs that run at once on the CPU")
      ->check(CLI::Range(1, 1024))
      ->envname("CENSUS_WORKERS");
  std::string isolation = "fork";
  app.add_option("--isolation", isolation,
                 "A process for each run, or one for many. GPUs always reuse")
      ->check(CLI::IsMember({"fork", "reuse"}))
      ->envname("CENSUS_ISOLATION");
  app.add_option("--reuse-jobs", runner.jobs_per_child,
                 "Runs after which a reused process is replaced")
      ->check(CLI::Range(1, 1 << 24));
  std::string device = "auto";
  app.add_option("--device", device, "auto, cpu, cuda, or some GPUs as cuda:0,1")
      ->check([](const std::string& text) {
        return std::string(ParseDeviceChoice(text).status().message());
      })
      ->envname("CENSUS_DEVICE");
  app.add_option("--workers-per-gpu", pool.workers_per_gpu, "Jobs that run at once on each GPU")
      ->check(CLI::Range(1, 64));
  app.add_option("--gpu-memory-share", pool.gpu_memory_share,
                 "Of a GPU's memory, for each worker. By default, 0.9 split evenly")
      ->check(CLI::Range(0.001, 1.0));
  AddSeconds(app, "--timeout", scheduler.default_timeout, 1,
             "Seconds for a fit or a run, unless a submission says");
  app.add_option("--job-memory", memory, "MiB that a job may use above the worker's baseline")
      ->check(CLI::Range(64, 1 << 22))
      ->envname("CENSUS_JOB_MEMORY");
  app.add_option("--python-path", runner.worker.python_path,
                 "Folders with further packages for jobs, separated by ':'")
      ->delimiter(':')
      ->check(CLI::ExistingDirectory)
      ->envname("CENSUS_PYTHON_PATH");
  app.add_option("--preload", pool.examiner.preload,
                 "Packages that a worker imports once, rather than each job, separated by ','")
      ->delimiter(',')
      ->envname("CENSUS_PRELOAD");
  app.add_option("--cpu-kernels", runner.worker.cpu_kernels,
                 "Pin torch's CPU kernels, so that different machines have one profile")
      ->check(CLI::IsMember({"default", "avx2", "avx512"}))
      ->envname("ATEN_CPU_CAPABILITY");
  app.add_option("--log-level", flags.log_level, "Least level to log")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
  app.add_option("--log-format", flags.log_format, "Form of a log line")
      ->check(CLI::IsMember({"text", "json"}));
  AddAccessFlags(app, flags);
  AddLimitFlags(app, flags);
  app.add_flag("--private", flags.is_private)->group("");
  app.add_flag("--visit", flags.is_visit)->group("");
  app.add_option("--restore", flags.restore)->group("");
  app.footer(
      "Examples:\n"
      "  census serve\n"
      "  census serve --listen 127.0.0.1:9000 --data ./data --workers 4 --log-format json\n"
      "  census serve --listen 0.0.0.0:7410 --tls-cert server.pem --tls-key server.key");
  app.get_formatter()->enable_footer_formatting(false);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  // Each worker takes seconds to start, which one census rarely repays beyond a few.
  if (flags.is_private && app.count("--workers") == 0) pool.workers = std::min(pool.workers, 8);
  runner.reuse = isolation == "reuse";
  pool.device = ParseDeviceChoice(device).value();
  runner.job_memory_bytes = memory * static_cast<int64_t>(limits::kMiB);
  return flags;
}

}  // namespace census
