#include "client/rpc/private_server.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <vector>

#include "client/errors.h"

namespace census::client {
namespace {

std::string ServerProgram() {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("censusd");
}

Error CannotStart(int error) {
  if (error == ENOENT && !std::filesystem::exists(ServerProgram())) {
    return {Exit::kServerFailed,
            "this needs censusd, and only the client is installed. Install the server too, with "
            "`scripts/install --cpu PREFIX` or the conda package census-server. Or give --server "
            "ADDR to use one that runs elsewhere: `census submit` then takes the place of `census "
            "run`."};
  }
  return {Exit::kServerFailed, "cannot start " + ServerProgram() + ": " + std::strerror(error)};
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::string ReadLine(int fd) {
  std::string line;
  for (char c = 0; read(fd, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

}  // namespace

PrivateServer::PrivateServer(std::vector<std::string> flags) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw CannotStart(errno);
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  flags.insert(flags.begin(), {ServerProgram(), "--private", "--log-level=error"});
  const std::vector<char*> argv = Pointers(flags);
  const int error = posix_spawn(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  constexpr std::string_view kReady = "grpc ";
  const std::string line = error == 0 ? ReadLine(socket_) : "";
  if (!line.starts_with(kReady)) {
    Stop();
    throw error != 0 ? CannotStart(error) : Error(Exit::kServerFailed, "the server did not start");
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
  execv(flags.front().c_str(), Pointers(flags).data());
  throw CannotStart(errno);
}

}  // namespace census::client
