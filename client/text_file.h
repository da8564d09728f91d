// Whole files. All of it throws Error, with the file's name.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace census::client {

std::string ReadBytes(const std::filesystem::path& file);

// As UTF-8 with \n for line ends and no byte order mark, from what editors and spreadsheets save:
// UTF-8, UTF-16, or else Windows-1252.
std::string ReadText(const std::filesystem::path& file);

// Readers, and a crash at any moment, see either the old content or the new.
void ReplaceFile(const std::filesystem::path& file, std::string_view content);

}  // namespace census::client
