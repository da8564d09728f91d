// census capture: adds the modules that a command called to census.toml.

#include <algorithm>
#include <iostream>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/capture/recording.h"
#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/project/config.h"
#include "client/project/config_text.h"
#include "client/project/source_files.h"
#include "proto/support/declaration_text.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// Each entry costs every check a comparison, which turns the options over by itself.
constexpr size_t kMostVariants = 3;

// The uses of one class, with one for each variant.
using Variants = std::vector<const Use*>;

// By path from the root, and symbol. Leaves out the classes that no check would see.
std::map<std::pair<std::string, std::string>, Variants> OwnClasses(const std::vector<Use>& uses,
                                                                   const fs::path& root) {
  WorkTree git(root);
  std::set<fs::path> sources;
  for (const SourceFile& source : WalkSources(root, git).files) sources.insert(source.path);
  std::map<std::pair<std::string, std::string>, Variants> classes;
  std::set<std::string> others;
  for (const Use& use : uses) {
    if (!sources.contains(use.file)) {
      others.insert(use.symbol);
      continue;
    }
    Variants& variants = classes[{use.file.lexically_relative(root), use.symbol}];
    if (std::ranges::count(variants, use.variant, &Use::variant) == 0) variants.push_back(&use);
  }
  if (!others.empty()) {
    Warn(absl::StrCat("left out, since they are not among the source files of ", root.string(),
                      ": ", absl::StrJoin(others, ", ")));
  }
  return classes;
}

std::string CapturedEntryText(const Use& use, const std::string& path) {
  v1::Member member;
  *member.mutable_arguments() = use.arguments;
  v1::Source source;
  source.set_path(path);
  source.set_symbol(use.symbol);
  std::string text = "\n" + DeclarationText(member, source);
  if (!use.left_to_fit.empty()) {
    const std::string names = Printable(absl::StrJoin(use.left_to_fit, ", "));
    Warn(absl::StrCat(path, ":", use.symbol, ": left to the fit: ", names));
    absl::StrAppend(&text, "# Left to the fit: ", names, "\n");
  }
  return text + "shrink = true\n";
}

// Empty if no use can be written down.
std::string EntriesText(Variants variants, const std::string& path) {
  const Use& first = *variants.front();
  const std::string name = absl::StrCat(path, ":", first.symbol);
  std::erase_if(variants, [](const Use* use) { return !use->obstacle.empty(); });
  if (variants.empty()) Warn(absl::StrCat(name, " is left out: ", first.obstacle));
  if (variants.size() > kMostVariants) {
    Warn(absl::StrCat(name, " was used in ", variants.size(), " ways, of which the first ",
                      kMostVariants, " are kept"));
    variants.resize(kMostVariants);
  }
  std::string text;
  for (const Use* use : variants) text += CapturedEntryText(*use, path);
  return text;
}

}  // namespace

void Capture(const std::vector<std::string>& command) {
  const auto read_config = [] {
    return fs::exists(kConfigName) ? ReadConfig(kConfigName) : Config{.root = fs::current_path()};
  };
  const Recording recording = RecordCommand(command, read_config().root);
  // The user may have edited it while the command ran.
  const Config config = read_config();
  const auto classes = OwnClasses(recording.uses, config.root);

  std::string text;
  int added = 0;
  int kept = 0;
  for (const auto& [name, variants] : classes) {
    if (!config.EntriesFor(name.first, name.second).empty()) {
      ++kept;
    } else if (const std::string entries = EntriesText(variants, name.first); !entries.empty()) {
      text += entries;
      ++added;
    }
  }
  if (added > 0) AppendToConfig(text, config.root);
  if (added + kept > 0) {
    std::cout << "Added " << Count(added, "implementation") << " to " << kConfigName << ".\n";
    if (kept > 0) std::cout << "Kept the entries of " << kept << " that it had already.\n";
  }
  if (!recording.failure.empty())
    throw BadInput(absl::StrCat(command.front(), " ", recording.failure));
  if (added + kept == 0) {
    throw BadInput(absl::StrCat(
        "the command called no nn.Module that can be gated under ", config.root.string(),
        ". It must run Python 3.10 or later, without -I, -E or -S, and pass PYTHONPATH on"));
  }
}

}  // namespace census::client
