#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "client/errors.h"

namespace census::client {

// A new folder under TMPDIR, until this is destroyed. Throws Error.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& prefix) {
    std::string name = std::filesystem::temp_directory_path() / (prefix + "-XXXXXX");
    if (mkdtemp(name.data()) == nullptr) throw BadInput("cannot create " + name);
    path_ = std::filesystem::canonical(name);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace census::client
