#include "client/project/config_text.h"

#include <absl/strings/str_cat.h>

#include "client/project/config.h"
#include "client/project/text_file.h"
#include "proto/support/declaration_text.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

std::string NewConfigText(const fs::path& root) {
  std::string text = absl::StrCat("version = ", kConfigVersion, "\n");
  if (root != fs::current_path()) {
    absl::StrAppend(&text, "\n[repository]\nroot = ", TomlString(fs::relative(root).string()),
                    "\n");
  }
  return text;
}

}  // namespace

void AppendToConfig(const std::string& entries, const fs::path& root) {
  std::string text = fs::exists(kConfigName) ? ReadText(kConfigName) : NewConfigText(root);
  if (!text.ends_with('\n')) text += '\n';
  text += entries;
  ParseConfig(text, kConfigName);
  ReplaceText(kConfigName, text);
}

}  // namespace census::client
