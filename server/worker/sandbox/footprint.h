// What a running child takes of the things that no rlimit can cap for one process.

#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

namespace census {

struct Footprint {
  int64_t resident_bytes = 0;
  // Which limit on threads or scratch files it is past, such as "started over 256 threads".
  std::string excess;
  // Its first thread has ended. The others, if any, would go on unmeasured.
  bool is_defunct = false;
};

int64_t ResidentBytes(pid_t pid);

// Being `thorough` takes a millisecond, and also finds deleted files that only a mapping holds.
Footprint MeasureFootprint(pid_t pid, const std::filesystem::path& scratch, bool thorough);

}  // namespace census
