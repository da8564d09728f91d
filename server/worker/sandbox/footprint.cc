#include "server/worker/sandbox/footprint.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <sstream>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "server/core/limits.h"

namespace census {
namespace {

namespace fs = std::filesystem;

// By inode.
using Sizes = std::map<ino_t, size_t>;

fs::path ProcOf(pid_t pid) { return absl::StrCat("/proc/", pid); }

// Returns false if there is a folder that can't be looked into.
bool AddNamed(const fs::path& scratch, Sizes& sizes) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(scratch, error), end;
       !error && entry != end && std::ssize(sizes) <= limits::kScratchEntries;
       entry.increment(error)) {
    struct stat status{};
    if (lstat(entry->path().c_str(), &status) == 0) {
      sizes[status.st_ino] = status.st_size;
    } else if (errno != ENOENT) {
      return false;
    }
  }
  return error != std::errc::permission_denied;
}

void AddDeletedAndOpen(pid_t pid, Sizes& sizes) {
  std::error_code error;
  for (fs::directory_iterator entry(ProcOf(pid) / "fd", error), end; !error && entry != end;
       entry.increment(error)) {
    struct stat status{};
    if (stat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_nlink == 0)
      sizes[status.st_ino] = status.st_size;
  }
}

// Their sizes can't be asked for, so each counts as the largest file.
void AddDeletedAndMapped(pid_t pid, const fs::path& scratch, Sizes& sizes) {
  std::error_code ignored;
  const std::string prefix = fs::canonical(scratch, ignored).string() + "/";
  std::ifstream maps(ProcOf(pid) / "maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with("(deleted)") || !absl::StrContains(line, prefix)) continue;
    std::string skipped;
    ino_t inode = 0;
    std::istringstream(line) >> skipped >> skipped >> skipped >> skipped >> inode;
    sizes.emplace(inode, limits::kScratchFileBytes);
  }
}

std::string ScratchExcess(pid_t pid, const fs::path& scratch, bool thorough) {
  Sizes sizes;
  if (!AddNamed(scratch, sizes)) return "made a scratch folder that can't be read";
  if (std::ssize(sizes) > limits::kScratchEntries)
    return absl::StrCat("made over ", limits::kScratchEntries, " scratch files");
  AddDeletedAndOpen(pid, sizes);
  if (thorough) AddDeletedAndMapped(pid, scratch, sizes);
  size_t bytes = 0;
  for (const auto& [_, size] : sizes) bytes += size;
  if (bytes <= limits::kScratchBytes) return "";
  return absl::StrCat("wrote over ", limits::kScratchBytes / limits::kMiB, " MiB of scratch files");
}

}  // namespace

int64_t ResidentBytes(pid_t pid) {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream(ProcOf(pid) / "statm") >> mapped >> resident;
  return resident * getpagesize();
}

Footprint MeasureFootprint(pid_t pid, const fs::path& scratch, bool thorough) {
  const int64_t resident = ResidentBytes(pid);
  // The folder has a link for each thread, besides its own two.
  std::error_code error;
  const uintmax_t links = fs::hard_link_count(ProcOf(pid) / "task", error);
  return {.resident_bytes = resident,
          .excess = !error && links > limits::kJobThreads + 2
                        ? absl::StrCat("started over ", limits::kJobThreads, " threads")
                        : ScratchExcess(pid, scratch, thorough),
          .is_defunct = resident == 0};
}

}  // namespace census
