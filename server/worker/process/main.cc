// census-worker: started by censusd, with its control socket as standard input.

#include <unistd.h>

#include <iostream>
#include <span>

#include "server/core/status_macros.h"
#include "server/ipc/channel.h"
#include "server/ipc/scratch.h"
#include "server/worker/process/huge_pages.h"
#include "server/worker/process/interpreter.h"
#include "server/worker/process/rehearsal.h"
#include "server/worker/process/zygote.h"
#include "server/worker/sandbox/lifeline.h"
#include "server/worker/sandbox/sandbox_trial.h"

namespace census {
namespace {

struct Flags {
  std::filesystem::path scratch;
  Packages packages;
  std::vector<std::filesystem::path> secrets;
};

Flags ParseFlags(std::span<char*> words) {
  Flags flags;
  for (size_t i = 1; i + 1 < words.size(); i += 2) {
    const std::string_view flag = words[i];
    if (flag == "--scratch") flags.scratch = words[i + 1];
    if (flag == "--python-path") flags.packages.python_path.emplace_back(words[i + 1]);
    if (flag == "--environment") flags.packages.environment = words[i + 1];
    if (flag == "--project") flags.packages.project = words[i + 1];
    if (flag == "--secret") flags.secrets.emplace_back(words[i + 1]);
  }
  return flags;
}

absl::StatusOr<Sandbox> WarmUp(const Flags& flags, wire::Hello& hello) {
  const Lifeline lifeline(STDIN_FILENO, flags.scratch.c_str());
  ASSIGN_OR_RETURN(Runtime runtime, StartInterpreter(flags.packages, flags.scratch / "job"));
  ASSIGN_OR_RETURN(const Sandbox sandbox, Sandbox::Create(std::move(runtime.readable)));
  const Trial trial = TrySandbox(sandbox, flags.scratch, flags.secrets);
  RETURN_IF_ERROR(Rehearse());
  UseHugePages();
  hello = std::move(runtime.hello);
  hello.mutable_sandbox()->Add(trial.passed.begin(), trial.passed.end());
  hello.mutable_sandbox_gaps()->Add(trial.gaps.begin(), trial.gaps.end());
  return sandbox.With(trial.usable);
}

absl::Status Work(const Flags& flags) {
  wire::Hello hello;
  const absl::StatusOr<Sandbox> sandbox = WarmUp(flags, hello);
  hello.set_error(sandbox.status().message());
  if (!Channel(Descriptor(dup(STDIN_FILENO))).Send(hello).ok() || !sandbox.ok())
    return absl::OkStatus();
  return ServeChildren(Descriptor(STDIN_FILENO), *sandbox, flags.scratch);
}

}  // namespace
}  // namespace census

int main(int argc, char** argv) try {
  const census::Flags flags = census::ParseFlags({argv, static_cast<size_t>(argc)});
  if (flags.scratch.empty()) {
    std::cerr << "census-worker is started by censusd. Try: census serve\n";
    return 2;
  }
  const absl::Status status = census::Work(flags);
  if (!status.ok()) std::cerr << "census-worker: " << status.message() << '\n';
  census::RemoveScratchFolder(flags.scratch);
  _exit(status.ok() ? 0 : 1);
} catch (const std::exception& error) {
  std::cerr << "census-worker: " << error.what() << '\n';
  _exit(1);
}
