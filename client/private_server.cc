#include "client/private_server.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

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
  return {Exit::kServerFailed, "cannot start " + ServerProgram() + ": " + std::strerror(error)};
}

std::string ReadLine(int fd) {
  std::string line;
  for (char c = 0; read(fd, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

}  // namespace

PrivateServer::PrivateServer(v1::Device device) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw CannotStart(errno);
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::array<std::string, 4> words = {ServerProgram(), "--private", "--log-level=error",
                                      device == v1::DEVICE_CPU ? "--device=cpu" : "--device=cuda"};
  const std::array<char*, 5> argv = {words[0].data(), words[1].data(), words[2].data(),
                                     device == v1::DEVICE_UNSPECIFIED ? nullptr : words[3].data(),
                                     nullptr};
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

void BecomeServer(std::span<char*> flags) {
  std::string program = ServerProgram();
  std::vector<char*> argv = {program.data()};
  argv.insert(argv.end(), flags.begin(), flags.end());
  argv.push_back(nullptr);
  execv(program.c_str(), argv.data());
  throw CannotStart(errno);
}

}  // namespace census::client
