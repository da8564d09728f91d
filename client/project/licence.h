#pragma once

#include <filesystem>
#include <string>

namespace census::client {

// The SPDX id of the licence file in `folder`, "see FILE" if we don't recognise it, or else empty.
std::string DetectLicence(const std::filesystem::path& folder);

}  // namespace census::client
