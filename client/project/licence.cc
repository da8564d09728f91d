#include "client/project/licence.h"

#include <array>
#include <fstream>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// The first phrase that is found decides, so the specific ones come first.
constexpr auto kPhrases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"attribution-noncommercial-sharealike 4.0", "CC-BY-NC-SA-4.0"},
    {"attribution-noncommercial-noderivatives 4.0", "CC-BY-NC-ND-4.0"},
    {"attribution-noncommercial 4.0", "CC-BY-NC-4.0"},
    {"attribution-sharealike 4.0", "CC-BY-SA-4.0"},
    {"attribution 4.0 international", "CC-BY-4.0"},
    {"apache license version 2.0", "Apache-2.0"},
    {"apache license, version 2.0", "Apache-2.0"},
    {"gnu affero general public license version 3", "AGPL-3.0"},
    {"gnu lesser general public license version 3", "LGPL-3.0"},
    {"gnu general public license version 3", "GPL-3.0"},
    {"gnu general public license version 2", "GPL-2.0"},
    {"mozilla public license version 2.0", "MPL-2.0"},
    {"permission is hereby granted, free of charge", "MIT"},
    {"to endorse or promote products", "BSD-3-Clause"},
    {"redistribution and use in source and binary forms, with", "BSD-2-Clause"},
    {"free and unencumbered software released into the public domain", "Unlicense"},
});

std::string Opening(const fs::path& file) {
  std::string text(2048, '\0');
  std::ifstream(file).read(text.data(), std::ssize(text));
  absl::RemoveExtraAsciiWhitespace(&text);
  std::ranges::replace_if(text, absl::ascii_isspace, ' ');
  return absl::AsciiStrToLower(text);
}

}  // namespace

std::string DetectLicence(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string stem = absl::AsciiStrToLower(entry.path().stem().string());
    if ((stem == "license" || stem == "licence" || stem == "copying") &&
        entry.is_regular_file(ignored)) {
      files.insert(entry.path());
    }
  }
  if (files.empty()) return "";
  const std::string text = Opening(*files.begin());
  for (const auto& [phrase, id] : kPhrases) {
    if (absl::StrContains(text, phrase)) return std::string(id);
  }
  return "see " + Printable(files.begin()->filename().string());
}

}  // namespace census::client
