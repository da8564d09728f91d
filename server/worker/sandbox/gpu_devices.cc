#include "server/worker/sandbox/gpu_devices.h"

#include <optional>

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

namespace census {
namespace {

namespace fs = std::filesystem;

// The capabilities before it manage NVLink, and configure and monitor MIG.
constexpr unsigned kFirstMigInstance = 3;

std::optional<unsigned> NumberAfter(std::string_view prefix, std::string_view name) {
  unsigned number = 0;
  if (absl::ConsumePrefix(&name, prefix) && absl::SimpleAtoi(name, &number)) return number;
  return std::nullopt;
}

}  // namespace

GpuDevices FindGpuDevices(const fs::path& dev) {
  GpuDevices devices;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(dev, ignored)) {
    const std::string name = entry.path().filename();
    if (name == "nvidiactl" || name == "nvidia-uvm" || name == "dxg" || NumberAfter("nvidia", name))
      devices.to_write.insert(entry);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(dev / "nvidia-caps", ignored)) {
    if (NumberAfter("nvidia-cap", entry.path().filename().string()) >= kFirstMigInstance)
      devices.to_read.insert(entry);
  }
  return devices;
}

}  // namespace census
