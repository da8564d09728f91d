#include "client/project/toml_reading.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/errors.h"
#include "client/project/text_file.h"
#include "proto/support/words.h"

namespace census::client {

toml::table ParseToml(std::string_view text, const std::string& name) {
  try {
    return toml::parse(text, name);
  } catch (const toml::parse_error& error) {
    const bool in_conflict = absl::StrContains(text, "\n<<<<<<< ");
    Reject(error.source(),
           in_conflict ? "this file has an unresolved merge conflict" : error.description());
  }
}

toml::table ReadToml(const std::filesystem::path& file, int version) {
  toml::table document = ParseToml(ReadText(file), file.string());
  if (const toml::node* given = document.get("version");
      given != nullptr && given->value_exact<int64_t>() != version) {
    throw UnknownVersion(
        absl::StrCat(PlaceOf(given->source()), ": this census reads version = ", version, " only"));
  }
  return document;
}

std::string PlaceOf(const toml::source_region& source) {
  return Place(source.path ? *source.path : "", static_cast<int>(source.begin.line));
}

void Reject(const toml::source_region& source, std::string_view problem) {
  throw BadInput(absl::StrCat(PlaceOf(source), ": ", problem));
}

void CheckAmong(std::string_view what, std::string_view word, Names valid,
                const toml::source_region& source) {
  if (std::ranges::find(valid, word) != valid.end()) return;
  Reject(source,
         absl::StrCat("unknown ", what, " '", word, "'. Did you mean '", Nearest(word, valid),
                      "'? (Valid: ", absl::StrJoin(valid, ", "), ")"));
}

const toml::table& Table(const toml::node& node, std::string_view name) {
  if (!node.is_table()) Reject(node.source(), absl::StrCat("'", name, "' must be a table"));
  return *node.as_table();
}

void CheckKeys(const toml::table& table, Names valid) {
  for (const auto& [key, _] : table) CheckAmong("key", key.str(), valid, key.source());
}

std::string Text(const toml::table& table, std::string_view key) {
  const toml::node* node = table.get(key);
  if (node == nullptr) return "";
  if (!node->is_string()) Reject(node->source(), absl::StrCat("'", key, "' must be in quotes"));
  return node->as_string()->get();
}

}  // namespace census::client
