#include "proto/support/words.h"

#include <algorithm>
#include <format>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "utf8_validity.h"

namespace census {
namespace {

std::string WithoutControls(std::string_view text) {
  const bool is_utf8 = utf8_range::IsStructurallyValid(text);
  std::string printable;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are control characters too.
    const bool is_c1 = is_utf8 && byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0;
    if (is_c1) byte = static_cast<unsigned char>(text[++i]);
    if (is_c1 || absl::ascii_iscntrl(byte) || (!is_utf8 && byte > 0x7F)) {
      absl::StrAppendFormat(&printable, "\\x%02x", byte);
    } else {
      printable += text[i];
    }
  }
  return printable;
}

// JSON and Python read these escapes alike. GitHub and Azure obey ##[ and ##vso[ anywhere in a
// line.
const auto& Escapes() {
  static const auto kEscapes = [] {
    std::map<std::string, std::string> escapes = {{"##[", "##\\u005b"}, {"##vso[", "##vso\\u005b"}};
    // Line and paragraph separators, embeddings, overrides and isolates.
    for (const unsigned low : {0x28, 0x29, 0x2a, 0x2b, 0x2c, 0x2d, 0x2e, 0x66, 0x67, 0x68, 0x69}) {
      const std::string utf8 = {'\xe2', static_cast<char>(0x80U | low >> 6U),
                                static_cast<char>(0x80U | (low & 0x3fU))};
      escapes[utf8] = std::format("\\u20{:02x}", low);
    }
    return escapes;
  }();
  return kEscapes;
}

}  // namespace

std::string Count(int count, std::string_view noun, std::string_view plural) {
  if (count == 1) return absl::StrCat("1 ", noun);
  return plural.empty() ? absl::StrCat(count, " ", noun, "s") : absl::StrCat(count, " ", plural);
}

bool IsPlainText(std::string_view text) { return WithoutControls(text) == text; }

std::string Printable(std::string_view text) {
  std::string printable = absl::StrReplaceAll(WithoutControls(text), Escapes());
  // GitHub obeys a line that starts with ::, after any kind of space.
  const size_t colons = printable.find("::");
  if (colons != std::string::npos &&
      std::ranges::none_of(printable.substr(0, colons), absl::ascii_isgraph)) {
    printable.replace(colons, 1, "\\u003a");
  }
  return printable;
}

std::string PrintableJson(std::string_view json) { return absl::StrReplaceAll(json, Escapes()); }

std::string Spoken(const google::protobuf::EnumDescriptor& type, int number) {
  const google::protobuf::EnumValueDescriptor* value = type.FindValueByNumber(number);
  if (value == nullptr) return "";
  // Every enum starts with PREFIX_UNSPECIFIED.
  const size_t prefix = type.value(0)->name().rfind('_') + 1;
  return absl::StrReplaceAll(absl::AsciiStrToLower(value->name().substr(prefix)), {{"_", " "}});
}

std::string KindName(v1::FindingKind kind) {
  return absl::StrReplaceAll(Spoken(kind), {{" ", "_"}});
}

std::optional<v1::FindingKind> FindingKindNamed(std::string_view name) {
  const std::string spelt = absl::StrReplaceAll(absl::AsciiStrToUpper(name),
                                                {{" ", "_"}, {"-", "_"}, {"FINDING_KIND_", ""}});
  v1::FindingKind kind = v1::FINDING_KIND_UNSPECIFIED;
  const bool is_known = v1::FindingKind_Parse("FINDING_KIND_" + spelt, &kind);
  return is_known && kind != v1::FINDING_KIND_UNSPECIFIED ? std::optional(kind) : std::nullopt;
}

std::vector<std::string> FindingKindNames() {
  std::vector<std::string> names;
  for (int number = 1; number <= v1::FindingKind_MAX; ++number)
    names.push_back(KindName(static_cast<v1::FindingKind>(number)));
  return names;
}

std::string Place(std::string_view path, int line) {
  return line > 0 ? absl::StrCat(path, ":", line) : std::string(path);
}

std::string ShapeText(const google::protobuf::RepeatedField<int32_t>& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

}  // namespace census
