#include "client/project/toml_reading.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/errors.h"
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

int VersionOf(const toml::table& document, int newest) {
  const toml::node* given = document.get("version");
  if (given == nullptr) return 1;
  const int64_t version = given->value_exact<int64_t>().value_or(0);
  if (version >= 1 && version <= newest) return static_cast<int>(version);
  throw UnknownVersion(absl::StrCat(PlaceInToml(given->source()), ": this census reads version = ",
                                    newest, newest == 1 ? " only" : " and earlier ones"));
}

std::string PlaceInToml(const toml::source_region& source) {
  return Place(source.path ? *source.path : "", static_cast<int>(source.begin.line));
}

void Reject(const toml::source_region& source, std::string_view problem) {
  throw BadInput(absl::StrCat(PlaceInToml(source), ": ", problem));
}

void CheckAmong(std::string_view what, std::string_view word, Names valid,
                const toml::source_region& source) {
  if (std::ranges::find(valid, word) == valid.end()) RejectUnknown(what, word, valid, source);
}

void RejectUnknown(std::string_view what, std::string_view word,
                   std::span<const std::string_view> valid, const toml::source_region& source) {
  Reject(source,
         absl::StrCat("unknown ", what, " '", word, "'. Did you mean '", Nearest(word, valid),
                      "'? (Valid: ", absl::StrJoin(valid, ", "), ")"));
}

const toml::table& Table(const toml::node& node, std::string_view name) {
  if (!node.is_table()) Reject(node.source(), absl::StrCat("'", name, "' must be a table"));
  return *node.as_table();
}

const toml::array& List(const toml::node& node, std::string_view name) {
  if (!node.is_array()) Reject(node.source(), absl::StrCat("'", name, "' must be a list, in [ ]"));
  return *node.as_array();
}

std::vector<std::pair<std::string, const toml::node*>> InWrittenOrder(const toml::table& table) {
  std::vector<std::pair<std::string, const toml::node*>> entries;
  for (const auto& [key, node] : table) entries.emplace_back(key.str(), &node);
  std::ranges::stable_sort(entries, [](const auto& a, const auto& b) {
    return a.second->source().begin < b.second->source().begin;
  });
  return entries;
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
