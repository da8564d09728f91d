#pragma once

#include <filesystem>
#include <string_view>

#include <absl/status/statusor.h>

namespace census {

// A new private folder among the system's temporary files. Fails if TMPDIR can't be written to.
absl::StatusOr<std::filesystem::path> MakeScratchFolder(std::string_view prefix);

// Returns whether it is gone. Also removes what a job created without permissions.
bool RemoveScratchFolder(const std::filesystem::path& folder);

}  // namespace census
