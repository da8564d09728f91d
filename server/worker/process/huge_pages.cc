#include "server/worker/process/huge_pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace census {
namespace {

// MADV_COLLAPSE, from Linux 6.1. Older kernels refuse it, and older headers lack it.
constexpr int kCollapse = 25;

}  // namespace

void UseHugePages() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    // START-END PERMISSIONS OFFSET DEVICE INODE [NAME]
    const std::vector<std::string_view> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
    const std::pair<std::string_view, std::string_view> range = absl::StrSplit(fields.at(0), '-');
    uintptr_t start = 0;
    uintptr_t end = 0;
    if (fields.at(1) == "rw-p" && (fields.size() == 5 || fields.back() == "[heap]") &&
        absl::SimpleHexAtoi(range.first, &start) && absl::SimpleHexAtoi(range.second, &end)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gave us this address.
      madvise(reinterpret_cast<void*>(start), end - start, kCollapse);
    }
  }
}

}  // namespace census
