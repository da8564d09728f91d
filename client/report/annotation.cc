#include "client/report/annotation.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

std::string CommandData(std::string_view text) {
  return absl::StrReplaceAll(text, {{"%", "%25"}, {"\r", "%0D"}, {"\n", "%0A"}});
}

std::string CommandProperty(std::string_view text) {
  return absl::StrReplaceAll(CommandData(text), {{":", "%3A"}, {",", "%2C"}});
}

}  // namespace

std::string WorkspacePath(const std::string& path) {
  const char* workspace = std::getenv("GITHUB_WORKSPACE");
  return fs::proximate(path, workspace != nullptr ? workspace : fs::current_path()).string();
}

std::string Annotation(const v1::Location& location, std::string_view title,
                       std::string_view message) {
  return absl::StrCat("::error file=", CommandProperty(Printable(WorkspacePath(location.path()))),
                      ",line=", std::max(location.line(), 1),
                      ",title=", CommandProperty(Printable(title)), "::", CommandData(message),
                      "\n");
}

}  // namespace census::client
