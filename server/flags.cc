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

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags{.data = DefaultDataFolder()};
  Scheduler::Options& scheduler = flags.scheduler;
  PoolOptions& pool = scheduler.pool;
  Runner::Options& runner = pool.examiner.runner;
  pool.workers = UsableCores();
  runner.worker.program = fs::read_symlink("/proc/self/exe").replace_filename("census-worker");
  int64_t timeout = absl::ToInt64Seconds(scheduler.default_timeout);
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
  app.add_option("--timeout", timeout, "Seconds for a fit or a run, unless a submission says")
      ->check(CLI::Range(1, 3600));
  app.add_option("--job-memory", memory, "MiB that a job may use above the worker's baseline")
      ->check(CLI::Range(64, 1 << 22))
      ->envname("CENSUS_JOB_MEMORY");
  app.add_option("--bucket-capacity", scheduler.backlog.bucket_capacity,
                 "Jobs that may wait in one bucket")
      ->check(CLI::Range(1, 1 << 24));
  app.add_option("--max-backlog", scheduler.backlog.max_fits,
                 "Refuse submissions while this many jobs wait to be fitted")
      ->check(CLI::Range(1, 1 << 24));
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
  app.add_flag("--private", flags.is_private)->group("");
  app.footer(
      "Examples:\n"
      "  census serve\n"
      "  census serve --listen 127.0.0.1:9000 --data ./data --workers 4 --log-format json");
  app.get_formatter()->enable_footer_formatting(false);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  // Each worker takes seconds to start, which one census rarely repays beyond a few.
  if (flags.is_private && app.count("--workers") == 0) pool.workers = std::min(pool.workers, 8);
  scheduler.default_timeout = absl::Seconds(timeout);
  runner.reuse = isolation == "reuse";
  pool.device = ParseDeviceChoice(device).value();
  runner.job_memory_bytes = memory * static_cast<int64_t>(limits::kMiB);
  return flags;
}

}  // namespace census
