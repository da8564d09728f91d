// census: the client.

#include <absl/log/globals.h>
#include <absl/log/initialize.h>

#include "client/cli/command_line.h"

int main(int argc, char** argv) {
  using census::client::Exit;
  // gRPC's errors reach the user as our own messages.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
  try {
    return static_cast<int>(census::client::RunCommandLine({argv, static_cast<size_t>(argc)}));
  } catch (const census::client::Error& error) {
    census::client::Warn(error.what());
    return static_cast<int>(error.exit());
  } catch (const std::exception& error) {
    census::client::Warn(error.what());
    return static_cast<int>(Exit::kBadInput);
  }
}
