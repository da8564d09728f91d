// What is sent for a local file. Throws Error.

#pragma once

#include <filesystem>
#include <memory>
#include <string>

namespace census::client {

struct Upload {
  // Of a notebook it takes only the code cells, since outputs may hold anything. Throws for a file
  // that can't be read, is too large, or is a damaged notebook.
  static Upload Of(const std::filesystem::path& file);
  // For a file that is left out. Importing it fails.
  static Upload InPlaceOf(const std::filesystem::path& file);

  std::unique_ptr<std::istream> Open() const;
  std::string Read() const;
  // The text of a Python file, or of a notebook's cells.
  std::string Code() const;

  std::filesystem::path file;
  // If it isn't the file's own.
  std::shared_ptr<const std::string> content;
  size_t size = 0;
  std::string sha256;
};

}  // namespace census::client
