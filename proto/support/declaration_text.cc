#include "proto/support/declaration_text.h"

#include <algorithm>
#include <regex>
#include <sstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cmake/compat/toml.h"
#include "proto/support/words.h"

namespace census {
namespace {

std::string Literal(const std::string& python) {
  static const std::regex kNumber(R"(-?(0|[1-9]\d{0,17})(\.\d+)?(e[-+]?\d+)?)");
  static const std::regex kString(R"('[^'\\]*')");
  if (python == "True" || python == "False") return absl::AsciiStrToLower(python);
  if (std::regex_match(python, kNumber)) return python;
  if (std::regex_match(python, kString)) return TomlString(python.substr(1, python.size() - 2));
  return absl::StrCat("{ python = ", TomlString(python), " }");
}

std::string ValueInToml(const v1::Value& value) {
  if (value.has_array()) {
    return absl::StrCat("{ shape = ", ShapeText(value.array().shape()),
                        ", dtype = ", TomlString(value.array().dtype()), " }");
  }
  if (!value.has_tuple()) return Literal(value.python());
  const auto append = [](std::string* out, const v1::Value& item) { *out += ValueInToml(item); };
  return absl::StrCat("[", absl::StrJoin(value.tuple().items(), ", ", append), "]");
}

}  // namespace

std::string TomlString(std::string_view text) {
  const toml::value<std::string> value{std::string(text)};
  std::ostringstream quoted;
  // No literal or multi-line strings, so that a lock's lines don't change.
  quoted << toml::toml_formatter(value, toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

std::string TomlKey(const std::string& name) {
  const bool bare = !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '_';
  });
  return bare ? name : TomlString(name);
}

std::string DeclarationText(const v1::Member& member, const v1::Source& source) {
  std::string text = absl::StrCat("[[implementation]]\nsymbol = ", TomlString(source.symbol()),
                                  "\npath = ", TomlString(source.path()), "\n");
  const auto& suspects = member.failure().suspects();
  for (const auto& [part, arguments] : {std::pair("init", &member.arguments().init()),
                                        std::pair("call", &member.arguments().call())}) {
    for (const v1::Argument& argument : *arguments) {
      const bool suspect = std::ranges::find(suspects, argument.name()) != suspects.end();
      if (argument.origin() == v1::ORIGIN_DEFAULT && !suspect) continue;
      // Written out, it would hide a later change to the repository's own settings from `check`.
      if (!member.has_failure() && argument.origin() == v1::ORIGIN_FITTED &&
          argument.value().python().starts_with("Config(")) {
        text += "# Left to the fit, which reads the repository's settings:\n# ";
      }
      absl::StrAppend(&text, part, ".", TomlKey(argument.name()), " = ",
                      ValueInToml(argument.value()),
                      suspect ? "  # the failing line depends on this\n" : "\n");
    }
  }
  return text;
}

NextStep NextStepFor(const v1::Member& member) {
  NextStep step;
  if (member.failure().missing_package() == "triton") {
    step.advice = "install the server with scripts/install --triton, or give --python-path";
  } else if (member.outcome() == v1::OUTCOME_MISSING_DEPENDENCY) {
    step.advice = absl::StrCat("submit or install ", member.failure().missing_package(),
                               " (activate an environment that has it, or give --python-path)");
  } else if (member.outcome() == v1::OUTCOME_NEEDS_GPU) {
    step.advice = "use a server that has a GPU";
  } else if (member.outcome() == v1::OUTCOME_TIMED_OUT) {
    step.advice = "raise --timeout, or declare smaller sizes";
  } else if (member.outcome() == v1::OUTCOME_OUT_OF_MEMORY) {
    step.advice = "raise the server's --job-memory, or declare smaller sizes";
  }
  const bool has_arguments = member.arguments().init_size() + member.arguments().call_size() > 0;
  if (member.has_failure() && has_arguments && !member.sources().empty() &&
      member.outcome() != v1::OUTCOME_INVALID_ARTIFACT &&
      member.outcome() != v1::OUTCOME_NEEDS_GPU) {
    step.declaration = DeclarationText(member, member.sources(0));
  }
  return step;
}

}  // namespace census
