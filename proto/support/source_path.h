#pragma once

#include <string_view>

#include <absl/strings/match.h>

namespace census {

inline bool IsNotebookPath(std::string_view path) {
  return absl::EndsWithIgnoreCase(path, ".ipynb");
}

// A Python file or a notebook.
inline bool IsSourcePath(std::string_view path) {
  return absl::EndsWithIgnoreCase(path, ".py") || IsNotebookPath(path);
}

}  // namespace census
