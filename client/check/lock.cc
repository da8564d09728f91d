#include "client/check/lock.h"

#include <algorithm>
#include <cmath>

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "client/check/record_text.h"
#include "client/project/toml_reading.h"
#include "proto/support/declaration_text.h"
#include "proto/support/phrases.h"
#include "proto/support/sha256.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

std::string EntryText(const Locked& locked, const v1::Record& record) {
  std::string text = "\n[[implementation]]\n";
  const auto add = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) absl::StrAppend(&text, key, " = ", TomlString(value), "\n");
  };
  add("path", locked.identity.path());
  add("symbol", locked.identity.symbol());
  add("label", locked.identity.label());
  add("code_sha", locked.code_sha);
  add("arguments", locked.arguments);
  add("declared", locked.declared);
  const auto quote = [](std::string* out, const std::string& name) { *out += TomlString(name); };
  if (!locked.declared_names.empty())
    absl::StrAppend(&text, "declared_names = [", absl::StrJoin(locked.declared_names, ", ", quote),
                    "]\n");
  absl::StrAppend(&text, "findings = [", absl::StrJoin(record.findings(), ", ", quote), "]\n");
  const auto spell = [](std::string* out, int kind) {
    *out += TomlString(Spoken(static_cast<v1::FindingKind>(kind)));
  };
  if (!record.not_checked().empty())
    absl::StrAppend(&text, "not_checked = [", absl::StrJoin(record.not_checked(), ", ", spell),
                    "]\n");
  for (const auto& [name, value] :
       std::map<std::string, std::string>(record.defaults().begin(), record.defaults().end())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(name, absl::MaxSplits('.', 1));
    absl::StrAppend(&text, "defaults.", TomlKey(parts.first), ".", TomlKey(parts.second), " = ",
                    TomlString(value), "\n");
  }
  absl::StrAppend(&text, "fitted = ", InlineTable(record.fitted()), "\n");
  absl::StrAppend(&text, "base = ", InlineTable(record.base()), "\nprobes = [\n");
  for (const v1::Observation& observation : record.observations())
    absl::StrAppend(&text, "  ", InlineTable(observation), ",\n");
  return text + "]\n";
}

const toml::node& Required(const toml::table& table, std::string_view key) {
  const toml::node* node = table.get(key);
  if (node == nullptr) Reject(table.source(), absl::StrCat("'", key, "' is missing"));
  return *node;
}

std::string TextOf(const toml::node& node) {
  if (!node.is_string()) Reject(node.source(), "this value must be in quotes");
  return node.as_string()->get();
}

v1::Record ReadRecord(const toml::table& table) {
  v1::Record record;
  record.set_code_sha(Text(table, "code_sha"));
  for (const toml::node& finding : List(Required(table, "findings"), "findings"))
    record.add_findings(TextOf(finding));
  if (const toml::node* names = table.get("not_checked")) {
    for (const toml::node& name : List(*names, "not_checked")) {
      const std::optional<v1::FindingKind> kind = FindingKindNamed(TextOf(name));
      if (!kind) Reject(name.source(), "this is no kind of finding");
      record.add_not_checked(*kind);
    }
  }
  if (const toml::node* defaults = table.get("defaults")) {
    for (const auto& [part, values] : Table(*defaults, "defaults")) {
      for (const auto& [name, value] : Table(values, part))
        (*record.mutable_defaults())[absl::StrCat(part.str(), ".", name.str())] = TextOf(value);
    }
  }
  ReadInlineTable(Required(table, "fitted"), *record.mutable_fitted());
  ReadInlineTable(Required(table, "base"), *record.mutable_base());
  for (const toml::node& probe : List(Required(table, "probes"), "probes"))
    ReadInlineTable(probe, *record.add_observations());
  if (record.observations().empty()) Reject(table.source(), "this entry has no probe");
  return record;
}

Locked ReadEntry(const toml::table& table, int version) {
  Locked locked{.code_sha = Text(table, "code_sha"), .arguments = Text(table, "arguments")};
  for (const char* key : {"path", "symbol"}) {
    if (Text(table, key).empty()) Reject(table.source(), absl::StrCat("'", key, "' is missing"));
  }
  locked.identity.set_path(Text(table, "path"));
  locked.identity.set_symbol(Text(table, "symbol"));
  locked.identity.set_label(Text(table, "label"));
  // The rest of such an entry is of probes that are no longer taken.
  if (version == 1) return locked;
  CheckKeys(table,
            {"path", "symbol", "label", "code_sha", "arguments", "declared", "declared_names",
             "findings", "not_checked", "defaults", "fitted", "base", "probes"});
  locked.declared = Text(table, "declared");
  if (const toml::node* names = table.get("declared_names")) {
    for (const toml::node& name : List(*names, "declared_names"))
      locked.declared_names.push_back(TextOf(name));
  }
  locked.record = ReadRecord(table);
  return locked;
}

// "init.dim", "call.x"
std::vector<std::string> NamesIn(const v1::Arguments& arguments) {
  std::vector<std::string> names;
  for (const v1::Argument& argument : arguments.init()) names.push_back("init." + argument.name());
  for (const v1::Argument& argument : arguments.call()) names.push_back("call." + argument.name());
  return names;
}

// Whether they agree in all but their numbers.
bool IsAlike(const v1::Showing& a, const v1::Showing& b) {
  const auto alike = [](const v1::Reading& x, const v1::Reading& y) {
    return x.label() == y.label() && x.non_finite() == y.non_finite();
  };
  return a.aspect() == b.aspect() && a.form() == b.form() && a.has_refusal() == b.has_refusal() &&
         std::isfinite(a.error()) == std::isfinite(b.error()) &&
         // A smaller error passes too, and is worth keeping.
         b.error() >= a.error() / 2 && a.drew_random_numbers() == b.drew_random_numbers() &&
         std::ranges::equal(a.changed_inputs(), b.changed_inputs()) &&
         std::ranges::equal(a.readings(), b.readings(), alike);
}

}  // namespace

std::string NameOf(const v1::Declaration& declaration) {
  return absl::StrCat(declaration.path(), ":", declaration.symbol(),
                      declaration.label().empty() ? "" : "#", declaration.label());
}

std::string ArgumentsText(const v1::Arguments& arguments) {
  std::string text;
  for (const auto* part : {&arguments.init(), &arguments.call()}) {
    google::protobuf::RepeatedPtrField<v1::Argument> passed;
    for (const v1::Argument& argument : *part) {
      if (argument.origin() != v1::ORIGIN_DEFAULT) *passed.Add() = argument;
    }
    if (!passed.empty()) absl::StrAppend(&text, "(", Signature(passed), ")");
  }
  return text;
}

std::string DeclaredHash(const v1::Declaration& declaration) {
  std::vector<std::string> parts;
  const v1::Arguments& arguments = declaration.arguments();
  for (const auto* part : {&arguments.init(), &arguments.call()}) {
    for (const v1::Argument& argument : *part) parts.push_back(InlineTable(argument.value()));
  }
  for (v1::PlannedProbe probe : declaration.probes()) {
    probe.clear_name();
    parts.push_back(InlineTable(probe));
  }
  return parts.empty() ? "" : Shorten(HashOf({absl::StrJoin(parts, "\n")}));
}

std::vector<std::string> DeclaredNames(const v1::Declaration& declaration) {
  return NamesIn(declaration.arguments());
}

bool DeclaresAsLocked(const v1::Declaration& declaration, const Locked& locked) {
  const v1::Record& record = locked.record.value_or(v1::Record());
  const std::vector<std::string> passed = NamesIn(record.base());
  const auto may_be_one = [&](const std::string& now, const std::string& before) {
    return now == before || !(record.defaults().contains(now) || absl::c_contains(passed, now));
  };
  return DeclaredHash(declaration) == locked.declared &&
         std::ranges::equal(DeclaredNames(declaration), locked.declared_names, may_be_one);
}

Lock ParseLock(std::string_view text, const std::string& name) {
  const toml::table document = ParseToml(text, name);
  Lock lock{.version = VersionOf(document, kLockVersion)};
  CheckKeys(document, {"version", "battery", "implementation"});
  lock.battery = TextOf(Required(document, "battery"));
  for (const toml::node& entry : List(Required(document, "implementation"), "implementation")) {
    const Locked locked = ReadEntry(Table(entry, "implementation"), lock.version);
    if (!lock.implementations.emplace(NameOf(locked.identity), locked).second)
      Reject(entry.source(), NameOf(locked.identity) + " is here twice");
  }
  return lock;
}

std::string LockText(const Lock& lock) {
  std::string text = absl::StrCat(
      "# What the code in census.toml computes. `census check --update` writes this file. Commit "
      "it.\nversion = ",
      kLockVersion, "\nbattery = ", TomlString(lock.battery), "\n");
  if (lock.implementations.empty()) text += "implementation = []\n";
  for (const auto& [_, locked] : lock.implementations)
    text += EntryText(locked, locked.record.value_or(v1::Record()));
  return text;
}

std::string BeforeConflicts(std::string_view text) {
  std::string resolved;
  std::string side;
  std::string* kept = &resolved;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (line.starts_with("<<<<<<<") || line.starts_with("|||||||")) {
      side.clear();
      kept = &side;
    } else if (line.starts_with("=======")) {
      resolved += std::exchange(side, "");
      kept = nullptr;
    } else if (line.starts_with(">>>>>>>")) {
      kept = &resolved;
    } else if (kept != nullptr) {
      absl::StrAppend(kept, line, "\n");
    }
  }
  return resolved;
}

void KeepNumbers(const v1::Record& approved, v1::Record& fresh) {
  if (InlineTable(approved.base()) != InlineTable(fresh.base())) return;
  for (v1::Observation& observation : *fresh.mutable_observations()) {
    const auto old =
        std::ranges::find(approved.observations(), InlineTable(observation.probe()),
                          [](const v1::Observation& other) { return InlineTable(other.probe()); });
    if (old == approved.observations().end() || old->layout() != observation.layout() ||
        !std::ranges::equal(old->checkpoint(), observation.checkpoint(), {}, InlineTable,
                            InlineTable)) {
      // Other weights give other numbers. Those of the first probe go for all.
      if (&observation == &fresh.observations(0)) return;
      continue;
    }
    if (std::ranges::equal(old->showings(), observation.showings(), IsAlike)) observation = *old;
  }
}

}  // namespace census::client
