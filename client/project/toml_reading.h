// What census.toml and census.lock share. All of it throws Error, with the file and the line.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/errors.h"
#include "cmake/compat/toml.h"

namespace census::client {

using Names = std::initializer_list<std::string_view>;

// Errors cite `name` as their file.
toml::table ParseToml(std::string_view text, const std::string& name);
// 1 if it gives none. Throws UnknownVersion for one above `newest`.
int VersionOf(const toml::table& document, int newest);

std::string PlaceInToml(const toml::source_region& source);
[[noreturn]] void Reject(const toml::source_region& source, std::string_view problem);

// Each suggests the nearest valid word.
void CheckAmong(std::string_view what, std::string_view word, Names valid,
                const toml::source_region& source);
[[noreturn]] void RejectUnknown(std::string_view what, std::string_view word,
                                std::span<const std::string_view> valid,
                                const toml::source_region& source);
void CheckKeys(const toml::table& table, Names valid);

const toml::table& Table(const toml::node& node, std::string_view name);
const toml::array& List(const toml::node& node, std::string_view name);
// A table's entries as they were written, since the library sorts them.
std::vector<std::pair<std::string, const toml::node*>> InWrittenOrder(const toml::table& table);
// Empty if the key is absent.
std::string Text(const toml::table& table, std::string_view key);

}  // namespace census::client
