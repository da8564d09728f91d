#include "client/capture/recording.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include <absl/strings/str_cat.h>
#include <google/protobuf/util/json_util.h>

#include "client/errors.h"
#include "client/project/temporary_folder.h"
#include "client/project/text_file.h"
#include "proto/support/process.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

volatile std::sig_atomic_t was_interrupted = 0;

// The client carries the hook, so that the user's interpreter needs no package of ours.
void WriteHook(const fs::path& folder) {
  fs::create_directory(folder / "census_capture");
  ReplaceFile(folder / "sitecustomize.py",
#include "python/census/capture/startup.py.inc"
  );
  ReplaceFile(folder / "census_capture/definitions.py",
#include "python/census/capture/definitions.py.inc"
  );
  ReplaceFile(folder / "census_capture/expressions.py",
#include "python/census/capture/expressions.py.inc"
  );
  ReplaceFile(folder / "census_capture/outlines.py",
#include "python/census/capture/outlines.py.inc"
  );
  ReplaceFile(folder / "census_capture/recorder.py",
#include "python/census/capture/recorder.py.inc"
  );
}

// Ctrl-C is the usual end of a training run. It reaches the command, and this process outlives it.
std::string RunToItsEnd(const std::vector<std::string>& command) {
  const auto usual = std::signal(SIGINT, [](int) { was_interrupted = 1; });
  const absl::StatusOr<pid_t> pid = Spawn(command, STDIN_FILENO, STDOUT_FILENO);
  if (!pid.ok()) throw BadInput(std::string(pid.status().message()));
  int status = 0;
  waitpid(*pid, &status, 0);
  std::ignore = std::signal(SIGINT, usual);
  if (status == 0 || was_interrupted != 0) return "";
  return WIFEXITED(status) ? absl::StrCat("ended with status ", WEXITSTATUS(status))
                           : absl::StrCat("was ended by signal ", WTERMSIG(status));
}

void ReadUses(const fs::path& file, std::vector<Use>& uses) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const auto json = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    // A process that was killed may have left half a line.
    if (json.is_discarded()) continue;
    Use use{.file = json.at("file").get<std::string>(),
            .symbol = json.at("symbol"),
            .variant = json.value("variant", ""),
            .left_to_fit = json.value("left_to_fit", std::vector<std::string>()),
            .obstacle = json.value("obstacle", "")};
    const absl::Status parsed = google::protobuf::util::JsonStringToMessage(
        json.value("arguments", nlohmann::json::object()).dump(), &use.arguments);
    if (!parsed.ok()) use.obstacle = parsed.message();
    uses.push_back(std::move(use));
  }
}

}  // namespace

Recording RecordCommand(const std::vector<std::string>& command, const fs::path& root) {
  const TemporaryFolder hook("census-hook");
  const TemporaryFolder records("census-capture");
  WriteHook(hook.path());
  std::string python_path = hook.path();
  if (const char* own = std::getenv("PYTHONPATH"); own != nullptr && *own != 0)
    absl::StrAppend(&python_path, ":", own);
  setenv("PYTHONPATH", python_path.c_str(), 1);
  setenv("CENSUS_CAPTURE_RECORDS", records.path().c_str(), 1);
  setenv("CENSUS_CAPTURE_ROOT", root.c_str(), 1);
  // A compiled model doesn't call its modules.
  setenv("TORCHDYNAMO_DISABLE", "1", 1);

  Recording recording{.failure = RunToItsEnd(command)};
  const std::set<fs::path> files(fs::directory_iterator(records.path()), {});
  for (const fs::path& file : files) ReadUses(file, recording.uses);
  return recording;
}

}  // namespace census::client
