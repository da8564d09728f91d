#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <source_location>
#include <string_view>

namespace census::fuzz {

inline std::string_view TextOf(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline void Require(bool holds, std::source_location place = std::source_location::current()) {
  if (holds) return;
  std::cout << place.file_name() << ':' << place.line() << ": this doesn't hold\n" << std::flush;
  std::abort();
}

// One file in TMPDIR, with new content on each call.
inline std::filesystem::path FileWith(std::string_view content) {
  static const auto kFile =
      std::filesystem::temp_directory_path() / ("input" + std::to_string(getpid()));
  // Emptying a file would make ext4 wait for the disk.
  std::filesystem::remove(kFile);
  std::ofstream(kFile, std::ios::binary) << content;
  return kFile;
}

}  // namespace census::fuzz
