#include "server/daemon/settings.h"

#include <cstdlib>
#include <fstream>
#include <set>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "cmake/compat/toml.h"

namespace census {
namespace {

bool IsSetting(const CLI::Option* option) {
  return option != nullptr && !option->get_group().empty() && option->get_configurable();
}

// CLI11's own variables would pass over a value that is not valid.
void Apply(CLI::Option& option, const std::vector<std::string>& values, std::string_view origin) {
  if (option.count() > 0 || values.empty()) return;
  try {
    option.add_result(values)->run_callback();
  } catch (const CLI::ParseError& error) {
    throw CLI::ValidationError(std::string(origin), error.what());
  }
}

void ApplyEnvironment(CLI::App& app) {
  for (CLI::Option* option : app.get_options([](CLI::Option* any) { return IsSetting(any); })) {
    const std::string& name = option->get_single_name();
    const std::string variable =
        "CENSUS_" + absl::StrReplaceAll(absl::AsciiStrToUpper(name), {{"-", "_"}});
    const char* value = std::getenv(variable.c_str());
    // An empty one is as good as unset, but for the one flag where that says something.
    if (value != nullptr && (*value != '\0' || name == "http")) Apply(*option, {value}, variable);
  }
}

std::vector<std::string> WordsOf(const toml::node& value, const std::string& origin) {
  if (const auto* text = value.as_string()) return {text->get()};
  if (const auto* number = value.as_integer()) return {absl::StrCat(number->get())};
  if (const auto* number = value.as_floating_point()) return {absl::StrCat(number->get())};
  if (const auto* truth = value.as_boolean()) return {truth->get() ? "true" : "false"};
  if (!value.is_array())
    throw CLI::ValidationError(origin, "takes a string, a number, true, false or a list");
  std::vector<std::string> words;
  for (const toml::node& item : *value.as_array()) {
    for (std::string& word : WordsOf(item, origin)) words.push_back(std::move(word));
  }
  // CLI11's word for a list of nothing.
  if (words.empty()) words.emplace_back("{}");
  return words;
}

toml::table ReadToml(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (std::error_code ignored; !stream || std::filesystem::is_directory(file, ignored))
    throw CLI::ValidationError("cannot read the config file " + file.string());
  const std::string text(std::istreambuf_iterator<char>(stream), {});
  if (text.find('\0') != std::string::npos)
    throw CLI::ValidationError(file.string(), "this is not UTF-8. Save it as that");
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw CLI::ValidationError(absl::StrCat(file.string(), ":", error.source().begin.line),
                               std::string(error.description()));
  }
}

void ApplyFile(CLI::App& app, const std::filesystem::path& file) {
  // Either spelling of a key will do.
  std::set<std::string> seen;
  for (const toml::table table = ReadToml(file); const auto& [key, value] : table) {
    const std::string origin = absl::StrCat(file.string(), ":", key.source().begin.line);
    const std::string name = absl::StrReplaceAll(key.str(), {{"_", "-"}});
    CLI::Option* option = app.get_option_no_throw("--" + name);
    if (!IsSetting(option) || name == "config") {
      throw CLI::ValidationError(origin,
                                 absl::StrCat("'", key.str(), "' is no option. ",
                                              "The keys are the flags' names, outside any table"));
    }
    if (!seen.insert(name).second) throw CLI::ValidationError(origin, name + " is given twice");
    Apply(*option, WordsOf(value, origin), origin);
  }
}

}  // namespace

void ApplySettings(CLI::App& app, const std::filesystem::path& config) {
  ApplyEnvironment(app);
  if (!config.empty()) ApplyFile(app, config);
}

}  // namespace census
