// Small pieces of wording that reports, pages and messages share.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "census/v1/census.pb.h"

namespace census {

// Ends every census, diff, match and check.
inline constexpr std::string_view kCaveat =
    "Agreement on these inputs is not equivalence. Nothing here says which computation a paper "
    "intended, and nothing reproduces a paper's results.";

// Follows the commit of a source whose code differs from that commit's, as in `git describe`.
inline constexpr std::string_view kDirtySuffix = "-dirty";

// "1 paper", "2 papers". `plural` is needed only where adding an s is wrong.
std::string Count(int count, std::string_view noun, std::string_view plural = "");

// Whether it is UTF-8 without control characters.
bool IsPlainText(std::string_view text);

// With escapes for what could steer a terminal or a CI runner: control characters, broken UTF-8,
// changes of direction, and the start of a logging command.
std::string Printable(std::string_view text);
// The same for JSON, whose meaning stays as it is.
std::string PrintableJson(std::string_view json);

// OUTCOME_TIMED_OUT becomes "timed out". Empty for a number that only a newer release knows.
std::string Spoken(const google::protobuf::EnumDescriptor& type, int number);
template <typename Enum>
  requires google::protobuf::is_proto_enum<Enum>::value
std::string Spoken(Enum value) {
  return Spoken(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// As the command line, census.toml and the pages' addresses spell it: "looks_ahead".
std::string KindName(v1::FindingKind kind);
// Takes any letter case, and spaces or hyphens for underscores.
std::optional<v1::FindingKind> FindingKindNamed(std::string_view name);
std::vector<std::string> FindingKindNames();

// FILE:LINE, or FILE for line 0.
std::string Place(std::string_view path, int line);

// "[2, 4, 8]"
std::string ShapeText(const google::protobuf::RepeatedField<int32_t>& shape);

}  // namespace census
