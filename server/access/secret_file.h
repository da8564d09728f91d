#pragma once

#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

namespace census {

// A token's secret that an operator has chosen, without the white space around it. Returns
// INVALID_ARGUMENT unless it is long enough to be safe, and can be sent in a header.
absl::StatusOr<std::string> ReadSecret(const std::filesystem::path& file);

}  // namespace census
