#include "client/project/settings_files.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "client/project/credentials.h"
#include "client/project/source_files.h"
#include "client/project/text_file.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBytes = size_t{64} << 10U;
constexpr int kMaxJoinedFolders = 4;

// Those in one pair of quotes. A comment or a docstring names nothing.
std::vector<std::string_view> StringsIn(std::string_view code) {
  static const RE2 kToken(R"re((?s)(#[^\n]*|"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?''')re"
                          R"re(|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*'))re",
                          RE2::Latin1);
  std::vector<std::string_view> strings;
  for (std::string_view token; RE2::FindAndConsume(&code, kToken, &token);) {
    if (token[0] != '#' && token[1] != token[0])
      strings.push_back(token.substr(1, token.size() - 2));
  }
  return strings;
}

// Whether a part of a path leaves open where the rest starts, as in f"{HERE}/base.yaml".
bool IsOpen(std::string_view part) {
  return part.empty() || part == ".." || part.find_first_of("{}%") != std::string_view::npos;
}

}  // namespace

bool MayHoldSettings(const fs::path& path) {
  static const RE2 kSuffix(R"((?i)\.(ya?ml|json|toml))");
  return RE2::FullMatch(path.extension().native(), kSuffix);
}

Naming NamingIn(std::string_view code) {
  static const RE2 kQuickLook(R"((?i)\.(ya?ml|json|toml)["'])", RE2::Latin1);
  Naming naming;
  if (!RE2::PartialMatch(code, kQuickLook)) return naming;
  for (const std::string_view text : StringsIn(code)) {
    fs::path tail;
    std::set<fs::path> parts;
    for (const std::string_view part : absl::StrSplit(text, absl::ByAnyChar("/\\"))) {
      if (part == ".") continue;
      tail = IsOpen(part) ? fs::path() : tail / part;
      if (!IsOpen(part)) parts.emplace(part);
    }
    if (MayHoldSettings(tail)) {
      for (const fs::path& part : tail) parts.erase(part);
      naming.tails.insert(tail);
    }
    naming.folders.merge(parts);
  }
  return naming;
}

void SettingsFiles::AddNamedBy(const fs::path& source, std::string_view code) {
  const Naming naming = NamingIn(code);
  if (naming.tails.empty()) return;
  for (fs::path folder = source; folder != root_ && folder.has_relative_path();) {
    folder = folder.parent_path();
    AddUnder(folder, naming, kMaxJoinedFolders);
  }
}

void SettingsFiles::AddUnder(const fs::path& folder, const Naming& naming, int depth) {
  std::error_code ignored;
  for (const fs::path& tail : naming.tails) {
    if (fs::is_regular_file(folder / tail, ignored)) Add(folder / tail);
  }
  if (depth == 0) return;
  for (const fs::path& name : naming.folders) {
    if (fs::is_directory(folder / name, ignored)) AddUnder(folder / name, naming, depth - 1);
  }
}

void SettingsFiles::Add(const fs::path& file) {
  if (taken_.contains(file) || withheld_.contains(file) ||
      !IsPlainText(file.lexically_relative(root_).string()) || git_.Ignores(file))
    return;
  if (std::string reason = ReasonToWithhold(file); reason.empty()) {
    taken_.insert(file);
  } else {
    withheld_.emplace(file, std::move(reason));
  }
}

std::string SettingsFiles::ReasonToWithhold(const fs::path& file) {
  const fs::path real = fs::canonical(file);
  if (!IsWithin(real, root_)) return "a link leads out of " + root_.string();
  if (!MayHoldSettings(real)) return "it is a link to another kind of file";
  if (git_.IsUntracked(file) || git_.IsUntracked(real) || git_.Ignores(real))
    return "git doesn't track it";
  if (fs::file_size(real) > kMaxBytes) return absl::StrCat("it is over ", kMaxBytes >> 10U, " KiB");
  if (access(real.c_str(), R_OK) != 0) return "it can't be read";
  if (IsPlaceForCredentials(file.lexically_relative(root_)) ||
      IsPlaceForCredentials(real.lexically_relative(root_)) || HasCredentials(ReadText(real)))
    return "it may hold credentials";
  return "";
}

}  // namespace census::client
