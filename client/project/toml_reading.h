// What census.toml and census.lock share. All of it throws Error, with the file and the line.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "client/errors.h"
#include "cmake/compat/toml.h"

namespace census::client {

using Names = std::initializer_list<std::string_view>;

// Throws UnknownVersion for a `version` other than the given one.
toml::table ReadToml(const std::filesystem::path& file, int version);
toml::table ParseToml(std::string_view text, const std::string& name);

std::string PlaceOf(const toml::source_region& source);
[[noreturn]] void Reject(const toml::source_region& source, std::string_view problem);

// Each suggests the nearest valid word.
void CheckAmong(std::string_view what, std::string_view word, Names valid,
                const toml::source_region& source);
void CheckKeys(const toml::table& table, Names valid);

const toml::table& Table(const toml::node& node, std::string_view name);
// Empty if the key is absent.
std::string Text(const toml::table& table, std::string_view key);

}  // namespace census::client
