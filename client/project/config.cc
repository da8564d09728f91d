#include "client/project/config.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "client/errors.h"
#include "client/project/source_files.h"
#include "client/project/text_file.h"
#include "client/project/toml_reading.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

std::string PythonFloat(double number) {
  if (!std::isfinite(number)) return absl::StrCat("float('", number, "')");
  std::array<char, 32> digits{};
  const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

v1::Array ReadArray(const toml::table& table) {
  CheckKeys(table, {"shape", "dtype"});
  const toml::array* shape = table["shape"].as_array();
  if (shape == nullptr) Reject(table.source(), "an array needs a shape, such as shape = [2, 4, 8]");
  v1::Array array;
  for (const toml::node& axis : *shape) {
    const int size = axis.is_integer() ? axis.value_or(0) : 0;
    if (size < 1) Reject(axis.source(), "a shape holds whole numbers from 1 up");
    array.add_shape(size);
  }
  array.set_dtype(table.contains("dtype") ? absl::StripPrefix(Text(table, "dtype"), "torch.")
                                          : "float32");
  CheckAmong("dtype", array.dtype(),
             {"float32", "float64", "float16", "bfloat16", "complex64", "complex128", "int64",
              "int32", "int16", "int8", "uint8", "bool"},
             table.source());
  return array;
}

v1::Value ReadValue(const toml::node& node);

std::string ReadPython(const toml::node& node) {
  const v1::Value value = ReadValue(node);
  if (!value.has_python()) Reject(node.source(), "a config can't hold an array");
  return value.python();
}

v1::Value ReadList(const toml::array& list) {
  v1::Value value;
  std::vector<std::string> texts;
  for (const toml::node& node : list) {
    const v1::Value& item = *value.mutable_tuple()->add_items() = ReadValue(node);
    if (item.has_python()) texts.push_back(item.python());
  }
  if (texts.size() == list.size()) value.set_python("[" + absl::StrJoin(texts, ", ") + "]");
  return value;
}

v1::Value ReadTable(const toml::table& table) {
  v1::Value value;
  const bool only_dtype = table.size() == 1 && table.contains("dtype");
  if (table.contains("python")) {
    CheckKeys(table, {"python"});
    value.set_python(Text(table, "python"));
    if (value.python().empty()) Reject(table.source(), "'python' is empty");
  } else if (table.contains("config")) {
    CheckKeys(table, {"config"});
    std::vector<std::string> fields;
    for (const auto& [name, node] : InWrittenOrder(Table(*table.get("config"), "config"))) {
      fields.push_back(absl::StrCat(name, "=", ReadPython(*node)));
    }
    value.set_python(absl::StrCat("Config(", absl::StrJoin(fields, ", "), ")"));
  } else {
    if (!only_dtype) CheckKeys(table, {"shape", "dtype", "python", "config"});
    *value.mutable_array() = ReadArray(table);
  }
  return value;
}

v1::Value ReadValue(const toml::node& node) {
  if (node.is_table()) return ReadTable(*node.as_table());
  if (node.is_array()) return ReadList(*node.as_array());
  v1::Value value;
  if (node.is_integer()) {
    value.set_python(absl::StrCat(node.as_integer()->get()));
  } else if (node.is_floating_point()) {
    value.set_python(PythonFloat(node.as_floating_point()->get()));
  } else if (node.is_boolean()) {
    value.set_python(node.as_boolean()->get() ? "True" : "False");
  } else if (node.is_string()) {
    const std::string escaped =
        absl::StrReplaceAll(node.as_string()->get(), {{"\\", "\\\\"}, {"'", "\\'"}});
    value.set_python("'" + Printable(escaped) + "'");
  } else {
    Reject(node.source(), "an argument can't be a date or a time. Put it in quotes");
  }
  return value;
}

void ReadArguments(const toml::table& owner, std::string_view key,
                   google::protobuf::RepeatedPtrField<v1::Argument>& arguments) {
  if (!owner.contains(key)) return;
  for (const auto& [name, node] : InWrittenOrder(Table(*owner.get(key), key))) {
    v1::Argument& argument = *arguments.Add();
    argument.set_name(name);
    *argument.mutable_value() = ReadValue(*node);
  }
}

template <typename Message>
void ReadCredits(const toml::table& table, Message& message) {
  message.set_licence(Text(table, "licence"));
  if (!table.contains("paper")) return;
  const toml::table& paper = Table(*table.get("paper"), "paper");
  CheckKeys(paper, {"id", "title"});
  message.mutable_paper()->set_id(Text(paper, "id"));
  message.mutable_paper()->set_title(Text(paper, "title"));
  if (message.paper().id().empty()) Reject(paper.source(), "a paper needs an 'id'");
}

fs::path ReadPath(const toml::table& table, std::string_view key) {
  return fs::path(absl::StrReplaceAll(Text(table, key), {{"\\", "/"}})).lexically_normal();
}

bool ReadSwitch(const toml::table& table, std::string_view key) {
  const toml::node* node = table.get(key);
  if (node == nullptr) return true;
  if (!node->is_boolean())
    Reject(node->source(), absl::StrCat("'", key, "' must be true or false"));
  return node->as_boolean()->get();
}

std::vector<const toml::table*> Tables(const toml::table& owner, std::string_view key,
                                       std::string_view header) {
  std::vector<const toml::table*> tables;
  const toml::node* list = owner.get(key);
  if (list == nullptr) return tables;
  if (!list->is_array())
    Reject(list->source(), absl::StrCat("write [[", header, "]], with two brackets"));
  for (const toml::node& item : *list->as_array()) tables.push_back(&Table(item, key));
  return tables;
}

void ReadAllowed(const toml::table& table, Aspects& allowed) {
  if (!table.contains("allow")) return;
  for (const toml::node& item : List(*table.get("allow"), "allow")) {
    const std::string name = item.value_or("");
    if (!AspectsByName().contains(name)) {
      const auto names = std::views::keys(AspectsByName());
      RejectUnknown("aspect", name, std::vector<std::string_view>(names.begin(), names.end()),
                    item.source());
    }
    allowed.insert(AspectsByName().at(name));
  }
}

v1::PlannedCall ReadCall(const toml::table& table) {
  v1::PlannedCall call;
  call.set_method(Text(table, "method"));
  ReadArguments(table, "call", *call.mutable_arguments());
  return call;
}

void ReadProbe(const toml::table& table, v1::Declaration& declaration) {
  CheckKeys(table, {"name", "init", "training", "method", "call", "step"});
  v1::PlannedProbe probe;
  probe.set_declared(true);
  probe.set_name(Text(table, "name"));
  if (probe.name().empty())
    probe.set_name(absl::StrCat("declared probe ", declaration.probes_size() + 1));
  if (std::ranges::count(declaration.probes(), probe.name(), &v1::PlannedProbe::name) > 0)
    Reject(table.source(), absl::StrCat("another probe is named '", probe.name(), "'"));
  probe.set_evaluation_only(!ReadSwitch(table, "training"));
  ReadArguments(table, "init", *probe.mutable_init());
  if (table.contains("method") || table.contains("call")) *probe.add_calls() = ReadCall(table);
  for (const toml::table* step : Tables(table, "step", "implementation.probe.step")) {
    CheckKeys(*step, {"method", "call"});
    *probe.add_calls() = ReadCall(*step);
  }
  *declaration.add_probes() = std::move(probe);
}

// The sizes in a declared argument of this origin are the fit's to choose.
void LetShrink(v1::Arguments& arguments) {
  for (auto* part : {arguments.mutable_init(), arguments.mutable_call()}) {
    for (v1::Argument& argument : *part) argument.set_origin(v1::ORIGIN_FITTED);
  }
}

Config::Entry ReadImplementation(const toml::table& table) {
  CheckKeys(table, {"symbol", "path", "census", "fit", "shrink", "init", "call", "paper", "licence",
                    "same_as", "tolerance", "allow", "probe"});
  v1::Declaration declaration;
  declaration.set_symbol(Text(table, "symbol"));
  if (declaration.symbol().empty()) Reject(table.source(), "an implementation needs a 'symbol'");
  declaration.set_path(ReadPath(table, "path").string());
  declaration.set_census(Text(table, "census"));
  declaration.set_skip_fit(!ReadSwitch(table, "fit"));
  ReadArguments(table, "init", *declaration.mutable_arguments()->mutable_init());
  ReadArguments(table, "call", *declaration.mutable_arguments()->mutable_call());
  if (table.contains("shrink") && ReadSwitch(table, "shrink")) {
    if (declaration.skip_fit())
      Reject(table.source(), "it is the fit that shrinks, so 'shrink' can't go with fit = false");
    LetShrink(*declaration.mutable_arguments());
  }
  ReadCredits(table, declaration);
  for (const toml::table* probe : Tables(table, "probe", "implementation.probe"))
    ReadProbe(*probe, declaration);
  Config::Entry entry{.declaration = std::move(declaration),
                      .place = PlaceInToml(table.source()),
                      .same_as = Text(table, "same_as")};
  if (const toml::node* tolerance = table.get("tolerance")) {
    entry.tolerance = tolerance->value_or(0.0);
    if (std::isnan(entry.tolerance) || entry.tolerance <= 0 || entry.tolerance >= 1)
      Reject(tolerance->source(), "'tolerance' must be a number between 0 and 1");
  }
  ReadAllowed(table, entry.allowed);
  return entry;
}

Acceptance ReadAcceptance(const toml::table& table, const fs::path& root) {
  CheckKeys(table, {"finding", "path", "symbol", "reason"});
  const std::string name = Text(table, "finding");
  if (name.empty()) Reject(table.source(), "say which 'finding' to accept");
  const std::optional<v1::FindingKind> kind = FindingKindNamed(name);
  if (!kind) {
    const std::vector<std::string> names = FindingKindNames();
    RejectUnknown("finding", name, std::vector<std::string_view>(names.begin(), names.end()),
                  table.get("finding")->source());
  }
  const std::string reason(absl::StripAsciiWhitespace(Text(table, "reason")));
  if (reason.empty()) Reject(table.source(), "to accept a finding, give a 'reason'");
  const fs::path path = (root / ReadPath(table, "path")).lexically_normal();
  return {.kind = *kind,
          .path = path.has_filename() ? path : path.parent_path(),
          .symbol = Text(table, "symbol"),
          .reason = reason};
}

void ReadRepository(const toml::table& table, Config& config) {
  CheckKeys(table, {"root", "name", "ref", "commit", "paper", "licence"});
  std::error_code error;
  config.root = fs::canonical(config.root / ReadPath(table, "root"), error);
  if (error || !fs::is_directory(config.root)) {
    Reject(table.source(), absl::StrCat("the root '", Text(table, "root"), "' is not a folder"));
  }
  config.repository.set_name(Text(table, "name"));
  config.repository.set_ref(Text(table, "ref"));
  config.repository.set_commit(Text(table, "commit"));
  ReadCredits(table, config.repository);
}

}  // namespace

const std::map<std::string, v1::Aspect>& AspectsByName() {
  static const auto kAspects = [] {
    std::map<std::string, v1::Aspect> aspects;
    for (int number = v1::ASPECT_OUTPUT; number <= v1::Aspect_MAX; ++number)
      aspects[Spoken(static_cast<v1::Aspect>(number))] = static_cast<v1::Aspect>(number);
    return aspects;
  }();
  return kAspects;
}

std::string ReasonToAccept(std::span<const Acceptance> accepted, v1::FindingKind kind,
                           const fs::path& file, const std::string& symbol) {
  const auto found = std::ranges::find_if(accepted, [&](const Acceptance& one) {
    return one.kind == kind && IsWithin(file, one.path) &&
           (one.symbol.empty() || one.symbol == symbol);
  });
  return found == accepted.end() ? "" : found->reason;
}

std::vector<Config::Entry> Config::EntriesFor(const std::string& path,
                                              const std::string& symbol) const {
  std::vector<Entry> entries;
  for (const std::string& declared : {path, std::string()}) {
    for (const Entry& entry : implementations) {
      if (entry.declaration.path() == declared && entry.declaration.symbol() == symbol)
        entries.emplace_back(entry).declaration.set_path(path);
    }
    if (!entries.empty()) break;
  }
  return entries;
}

Config ReadConfig(const fs::path& file) { return ParseConfig(ReadText(file), file); }

Config ParseConfig(std::string_view text, const fs::path& file) {
  const toml::table document = ParseToml(text, file.string());
  VersionOf(document, kConfigVersion);
  CheckKeys(document, {"version", "allow", "repository", "implementation", "accept"});
  Config config{.root = fs::canonical(fs::absolute(file).parent_path())};
  ReadAllowed(document, config.allowed);
  if (const toml::node* repository = document.get("repository")) {
    ReadRepository(Table(*repository, "repository"), config);
  }
  for (const toml::table* entry : Tables(document, "accept", "accept"))
    config.accepted.push_back(ReadAcceptance(*entry, config.root));
  std::map<std::pair<std::string, std::string>, int> occurrences;
  for (const toml::table* entry : Tables(document, "implementation", "implementation")) {
    Config::Entry read = ReadImplementation(*entry);
    const int occurrence = ++occurrences[{read.declaration.path(), read.declaration.symbol()}];
    if (occurrence > 1) read.declaration.set_label(absl::StrCat(occurrence));
    config.implementations.push_back(std::move(read));
  }
  return config;
}

v1::Arguments ParseArguments(const std::string& lines, const std::string& name) {
  const toml::table table = ParseToml(lines, name);
  CheckKeys(table, {"init", "call"});
  v1::Arguments arguments;
  ReadArguments(table, "init", *arguments.mutable_init());
  ReadArguments(table, "call", *arguments.mutable_call());
  return arguments;
}

}  // namespace census::client
