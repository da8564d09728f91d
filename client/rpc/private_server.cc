#include "client/rpc/private_server.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <vector>

#include <absl/strings/str_split.h>

#include "client/errors.h"
#include "client/report/progress.h"
#include "proto/support/process.h"

namespace census::client {
namespace {

// The one beside this client, or else the first on PATH, as for the client of the wheel.
std::string ServerProgram() {
  namespace fs = std::filesystem;
  const fs::path beside = fs::read_symlink("/proc/self/exe").replace_filename("censusd");
  const char* folders = std::getenv("PATH");
  if (fs::exists(beside) || folders == nullptr) return beside;
  for (const std::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    const fs::path program = fs::path(folder) / "censusd";
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  return beside;
}

Error CannotStart(const absl::Status& cause) {
  if (absl::IsNotFound(cause) && !std::filesystem::exists(ServerProgram())) {
    return {Exit::kServerFailed,
            "this needs censusd, and only the client is installed. Install the server too, with "
            "`scripts/install --cpu PREFIX` or the conda package census-server. Or give --server "
            "ADDR to use one that runs elsewhere: `census submit` then takes the place of `census "
            "run`."};
  }
  return {Exit::kServerFailed, std::string(cause.message())};
}

std::string ReadLine(int fd) {
  std::string line;
  for (char c = 0; read(fd, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

}  // namespace

PrivateServer::PrivateServer(std::vector<std::string> flags) {
  const Progress progress("starting a server");
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw CannotStart(absl::ErrnoToStatus(errno, "cannot make a socket for the server"));
  socket_ = ends[0];
  flags.insert(flags.begin(), {ServerProgram(), "--private", "--log-level=error"});
  const absl::StatusOr<pid_t> pid = Spawn(std::move(flags), ends[1], ends[1]);
  close(ends[1]);
  pid_ = pid.value_or(0);

  constexpr std::string_view kReady = "grpc ";
  const std::string line = ReadLine(socket_);
  if (!line.starts_with(kReady)) {
    Stop();
    throw pid.ok() ? Error(Exit::kServerFailed, "the server did not start")
                   : CannotStart(pid.status());
  }
  address_ = line.substr(kReady.size());
}

PrivateServer::~PrivateServer() { Stop(); }

void PrivateServer::Stop() const {
  close(socket_);
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

void BecomeServer(std::vector<std::string> flags) {
  flags.insert(flags.begin(), ServerProgram());
  throw CannotStart(Exec(std::move(flags)));
}

}  // namespace census::client
