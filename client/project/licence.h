#pragma once

#include <filesystem>
#include <string>

namespace census::client {

// The SPDX id that the licence files in `folder` declare, or whose whole text they have. Otherwise
// "see FILE", or if there is no such file, empty.
std::string DetectLicence(const std::filesystem::path& folder);

// A hash of a licence's terms, whatever their layout, title and copyright holder.
std::string FingerprintOfTerms(std::string text);

}  // namespace census::client
