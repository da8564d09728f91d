#include "client/check/lock.h"

#include <cmath>
#include <format>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/project/config_text.h"
#include "client/project/toml_reading.h"
#include "proto/support/phrases.h"
#include "proto/support/probes.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

constexpr int kLockVersion = 1;

// Twelve digits are well within every tolerance, and spare a reader the noise.
void AppendNumber(std::string* out, double number) {
  const std::string text = std::isnan(number) ? "nan" : std::format("{:.12g}", number);
  absl::StrAppend(out, text, text.find_first_of(".en") == std::string::npos ? ".0" : "");
}

void AppendArray(std::string* out, const v1::ArraySketch& array) {
  absl::StrAppend(out, "{ shape = ", ShapeText(array.shape()), ", scale = ");
  AppendNumber(out, array.scale());
  absl::StrAppend(out, ", values = [", absl::StrJoin(array.values(), ", ", AppendNumber),
                  "], sums = [", absl::StrJoin(array.sums(), ", ", AppendNumber), "] }");
}

std::string EntryText(const Locked& locked) {
  std::string text = absl::StrCat("\n[[implementation]]\npath = ", TomlString(locked.path),
                                  "\nsymbol = ", TomlString(locked.symbol), "\n");
  if (!locked.label.empty()) absl::StrAppend(&text, "label = ", TomlString(locked.label), "\n");
  const auto quote = [](std::string* out, const std::string& name) { *out += TomlString(name); };
  absl::StrAppend(&text, "code_sha = ", TomlString(locked.code_sha),
                  "\narguments = ", TomlString(locked.arguments),
                  "\nreturns = ", TomlString(locked.returns), "\nfindings = [",
                  absl::StrJoin(locked.findings, ", ", quote), "]\n");
  for (const auto& [name, value] : locked.defaults) {
    const size_t dot = name.find('.') + 1;
    absl::StrAppend(&text, "defaults.", name.substr(0, dot), TomlKey(name.substr(dot)), " = ",
                    TomlString(value), "\n");
  }
  for (const auto& [name, sketch] : locked.sketches) {
    absl::StrAppend(&text, "probes.", TomlKey(name), " = { tolerance = ", sketch.tolerance(),
                    ", arrays = [", absl::StrJoin(sketch.arrays(), ", ", AppendArray), "] }\n");
  }
  return text;
}

const toml::node& Required(const toml::table& table, std::string_view key) {
  const toml::node* node = table.get(key);
  if (node == nullptr) Reject(table.source(), absl::StrCat("'", key, "' is missing"));
  return *node;
}

const toml::array& List(const toml::table& table, std::string_view key) {
  const toml::node& node = Required(table, key);
  if (!node.is_array()) Reject(node.source(), absl::StrCat("'", key, "' must be a list"));
  return *node.as_array();
}

template <typename Value>
Value ValueOf(const toml::node& node) {
  const std::optional<Value> value = node.value<Value>();
  if (!value) Reject(node.source(), "this value has the wrong type");
  return *value;
}

// One that could be NaN or infinite would let anything pass.
double Positive(const toml::table& table, std::string_view key) {
  const auto number = ValueOf<double>(Required(table, key));
  if (!std::isfinite(number) || number <= 0)
    Reject(table.source(), absl::StrCat("'", key, "' must be above 0"));
  return number;
}

v1::Sketch ReadSketch(std::string_view probe, const toml::table& table) {
  CheckKeys(table, {"tolerance", "arrays"});
  v1::Sketch sketch;
  sketch.set_probe(probe);
  sketch.set_tolerance(Positive(table, "tolerance"));
  for (const toml::node& item : List(table, "arrays")) {
    const toml::table& fields = Table(item, "arrays");
    CheckKeys(fields, {"shape", "scale", "values", "sums"});
    v1::ArraySketch& array = *sketch.add_arrays();
    array.set_scale(Positive(fields, "scale"));
    for (const toml::node& size : List(fields, "shape")) array.add_shape(ValueOf<int>(size));
    for (const toml::node& value : List(fields, "values")) array.add_values(ValueOf<double>(value));
    for (const toml::node& sum : List(fields, "sums")) array.add_sums(ValueOf<double>(sum));
  }
  return sketch;
}

Locked ReadEntry(const toml::table& table) {
  CheckKeys(table, {"path", "symbol", "label", "code_sha", "arguments", "returns", "findings",
                    "defaults", "probes"});
  Locked locked{.path = ValueOf<std::string>(Required(table, "path")),
                .symbol = ValueOf<std::string>(Required(table, "symbol")),
                .label = Text(table, "label"),
                .code_sha = Text(table, "code_sha"),
                .arguments = Text(table, "arguments"),
                .returns = Text(table, "returns")};
  for (const toml::node& finding : List(table, "findings"))
    locked.findings.insert(ValueOf<std::string>(finding));
  if (const toml::node* defaults = table.get("defaults")) {
    for (const auto& [part, values] : Table(*defaults, "defaults")) {
      for (const auto& [name, value] : Table(values, part)) {
        locked.defaults[absl::StrCat(part.str(), ".", name.str())] = ValueOf<std::string>(value);
      }
    }
  }
  for (const auto& [probe, sketch] : Table(Required(table, "probes"), "probes")) {
    locked.sketches[std::string(probe)] = ReadSketch(probe, Table(sketch, probe));
  }
  if (locked.sketches.empty()) Reject(table.source(), "this entry has no probe");
  return locked;
}

}  // namespace

std::string Locked::Name() const {
  return absl::StrCat(path, ":", symbol, label.empty() ? "" : "#", label);
}

std::string FindingName(const v1::Finding& finding) {
  return absl::StrCat(Spoken(finding.kind()), finding.argument().empty() ? "" : " ",
                      finding.argument(),
                      probes::Named(finding.probe()).raises_dropout ? " with dropout" : "");
}

Locked LockedOf(const v1::Member& member,
                const google::protobuf::RepeatedPtrField<v1::Sketch>& sketches) {
  const v1::Source& source = member.sources(0);
  Locked locked{
      .path = source.path(),
      .symbol = source.symbol(),
      .label = source.label(),
      .code_sha = member.code_sha(),
      .returns = absl::StrCat(member.output().container(), " of ", member.output().dtype())};
  for (const auto& [part, arguments] : {std::pair("init.", &member.arguments().init()),
                                        std::pair("call.", &member.arguments().call())}) {
    google::protobuf::RepeatedPtrField<v1::Argument> passed;
    for (const v1::Argument& argument : *arguments) {
      if (argument.origin() != v1::ORIGIN_DEFAULT) *passed.Add() = argument;
      if (!argument.default_value().empty())
        locked.defaults[part + argument.name()] = argument.default_value();
    }
    if (!passed.empty()) absl::StrAppend(&locked.arguments, "(", Signature(passed), ")");
  }
  for (const v1::Finding& finding : member.findings()) locked.findings.insert(FindingName(finding));
  for (const v1::Sketch& sketch : sketches) locked.sketches[sketch.probe()] = sketch;
  return locked;
}

Lock ReadLock(const std::filesystem::path& file) {
  const toml::table document = ReadToml(file, kLockVersion);
  CheckKeys(document, {"version", "battery", "implementation"});
  Lock lock{.battery = ValueOf<std::string>(Required(document, "battery"))};
  for (const toml::node& entry : List(document, "implementation")) {
    const Locked locked = ReadEntry(Table(entry, "implementation"));
    if (!lock.implementations.emplace(locked.Name(), locked).second)
      Reject(entry.source(), locked.Name() + " is here twice");
  }
  return lock;
}

std::string LockText(const Lock& lock) {
  std::string text = absl::StrCat(
      "# What the code in census.toml computes. `census check --update` writes this file. Commit "
      "it.\n"
      "# Numbers agree if they are within `tolerance` times `scale`.\n"
      "version = ",
      kLockVersion, "\nbattery = ", TomlString(lock.battery), "\n");
  for (const auto& [_, locked] : lock.implementations) text += EntryText(locked);
  return text;
}

}  // namespace census::client
