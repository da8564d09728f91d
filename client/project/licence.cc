#include "client/project/licence.h"

#include <re2/re2.h>

#include <array>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "client/errors.h"
#include "client/project/text_file.h"
#include "proto/support/sha256.h"
#include "proto/support/source_path.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// By FingerprintOfTerms, from the texts that the licences' stewards publish. Some have several
// accepted forms, such as with and without the appendix on how to apply them, or
// the notice from that appendix alone.
constexpr auto kKnown = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"90a91d217b4d891a", "0BSD"},
    {"ae9f49110bb53ece", "AGPL-3.0"},
    {"b3169e59625e6a8d", "AGPL-3.0"},
    {"ed54447450d16309", "Apache-2.0"},
    {"d02060b5620adeb9", "Apache-2.0"},
    {"acab2b6562ed44fc", "Apache-2.0"},
    {"ab096de5b09d5abf", "Apache-2.0"},
    {"7a77ac11d8694336", "BSD-2-Clause"},
    {"c1850ca6e3f51d6b", "BSD-3-Clause"},
    {"e8130734333c5836", "BSD-3-Clause"},
    {"ba2b37cc8466813f", "BSD-3-Clause-Clear"},
    {"4654b4f59cfdcbac", "BSL-1.0"},
    {"71852b36a925dcef", "CC-BY-4.0"},
    {"9a323b3c28bdaa2e", "CC-BY-NC-4.0"},
    {"98aca7ee17988ad9", "CC-BY-NC-ND-4.0"},
    {"8dd0c9994faaaba6", "CC-BY-NC-SA-4.0"},
    {"009b5bc08c63e52c", "CC-BY-ND-4.0"},
    {"140f132d1b02efc5", "CC-BY-SA-4.0"},
    {"6d4f8225d25cd68d", "CC0-1.0"},
    {"405abfc2ce799c83", "GPL-2.0"},
    {"e07cb30b033c14c0", "GPL-2.0"},
    {"90dbbfbb0904d8a6", "GPL-3.0"},
    {"9c5a90843adadaaa", "GPL-3.0"},
    {"3a00f85280c4ea7f", "ISC"},
    {"8f826944eb79ba84", "LGPL-2.1"},
    {"2f0f7b0a364d8cc9", "LGPL-2.1"},
    {"cfb9ce1de147a62e", "LGPL-3.0"},
    {"5b535167394b54b5", "MIT"},
    {"049ce10fd81d6c93", "MPL-2.0"},
    {"230b1d14de79606e", "Unlicense"},
    {"be658c2ad9a89232", "Zlib"},
});

// A line that is no part of the terms. One that might restrict them always is.
bool IsHeading(std::string_view line) {
  static const RE2 kCopyright(
      R"(\W*(copyright\W*(\(c\)|©|\d{4}|[\[<{]).*|(\(c\)|©)\s*\d{4}.*|all rights reserved\W*))");
  static const RE2 kTitle(
      R"(\W*(the )?(mit|isc|(new |simplified )?bsd(\W*[23]\W*clause)?)?\W*(licen[cs]e)?\W*(mit|isc)?\W*)");
  static const RE2 kRestriction(R"(commercial|\b(only|not?|except|use|purposes?|prohibit\w*)\b)");
  return RE2::FullMatch(line, kTitle) ||
         (RE2::FullMatch(line, kCopyright) && !RE2::PartialMatch(line, kRestriction));
}

std::string LicenceIn(const fs::path& file) {
  static const RE2 kDeclared(
      R"(\A(?:.*\n){0,4}?\W*SPDX-License-Identifier:[ \t]*([\w.+() -]{0,99}[\w+)]))");
  std::string text;
  try {
    text = ReadText(file);
  } catch (const Error&) {
    return "";
  }
  if (std::string id; RE2::PartialMatch(text, kDeclared, &id)) return id;
  const std::string fingerprint = FingerprintOfTerms(std::move(text));
  for (const auto& [known, id] : kKnown) {
    if (known == fingerprint) return std::string(id);
  }
  return "";
}

}  // namespace

std::string FingerprintOfTerms(std::string text) {
  // Where a BSD or an MIT text names the holder. Spaces are gone by then.
  static const std::array<std::pair<RE2, const char*>, 5> kHolders = {{
      {"neitherthenames?of[a-z]{0,80}?northenamesof(its|their|any|other)?contributors", "names"},
      {"providedby[a-z]{0,60}?asisandany", "providedasisandany"},
      {"innoeventshall[a-z]{0,60}?beliable", "innoeventliable"},
      {"https", "http"},
      {"licence", "license"},
  }};
  absl::AsciiStrToLower(&text);
  std::string terms;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (!IsHeading(line)) terms += line;
  }
  // Letters beyond ASCII stay, since they may be a clause in another script.
  static const RE2 kLayout(R"([^\pL]+)");
  RE2::GlobalReplace(&terms, kLayout, "");
  for (const auto& [pattern, neutral] : kHolders) RE2::GlobalReplace(&terms, pattern, neutral);
  return Sha256().Add(terms).Finish().substr(0, 16);
}

std::string DetectLicence(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    static const RE2 kName(R"((?i)(licen[cs]e|copying)([._-].*)?)");
    if (RE2::FullMatch(entry.path().filename().native(), kName) &&
        !IsSourcePath(entry.path().native()) && entry.is_regular_file(ignored))
      files.insert(entry.path());
  }
  if (files.empty()) return "";
  std::set<std::string> ids;
  for (const fs::path& file : files) ids.insert(LicenceIn(file));
  if (ids.size() == 1 && !ids.begin()->empty()) return *ids.begin();
  return "see " + Printable(files.begin()->filename().string());
}

}  // namespace census::client
