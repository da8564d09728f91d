// All that comes from users or from the server enters a script through Quoted.

#include "client/report/repro.h"

#include <algorithm>
#include <format>
#include <set>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "client/errors.h"
#include "client/project/text_file.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

using Calls = google::protobuf::RepeatedPtrField<v1::Invocation>;
using Labels = std::set<std::string, std::less<>>;

constexpr std::string_view kTemplate =
#include "report/repro.py.inc"
    ;
// At the start of a line, so that nothing quoted can be taken for it.
constexpr std::string_view kRootKey = "\n    \"root\": ";

// Python reads C's escapes.
std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::StrReplaceAll(absl::Utf8SafeCEscape(text), {{"\\'", "'"}}), "\"");
}

std::string ValueText(const v1::Value& value) {
  if (value.has_array()) {
    return absl::StrCat("Array(", ShapeText(value.array().shape()), ", ",
                        Quoted(value.array().dtype()), ")");
  }
  if (!value.has_tuple()) return Quoted(value.python());
  const auto append = [](std::string* out, const v1::Value& item) { *out += ValueText(item); };
  return absl::StrCat("[", absl::StrJoin(value.tuple().items(), ", ", append), "]");
}

std::string ArgumentsText(const google::protobuf::RepeatedPtrField<v1::Argument>& arguments) {
  std::vector<std::string> passed;
  for (const v1::Argument& argument : arguments) {
    if (argument.origin() != v1::ORIGIN_DEFAULT)
      passed.push_back(absl::StrCat(Quoted(argument.name()), ": ", ValueText(argument.value())));
  }
  return absl::StrCat("{", absl::StrJoin(passed, ", "), "}");
}

std::string SideText(const Candidate& side, const v1::Member& member, Calls calls) {
  if (calls.empty()) *calls.Add()->mutable_arguments() = member.arguments();
  const v1::Declaration& declaration = side.message.repository().declarations(0);
  std::string text = absl::StrCat("{", kRootKey, Quoted(side.bundle.roots.front().string()),
                                  ",\n    \"commit\": ", Quoted(side.bundle.copy_of),
                                  ",\n    \"path\": ", Quoted(declaration.path()),
                                  ",\n    \"symbol\": ", Quoted(declaration.symbol()),
                                  ",\n    \"init\": ", ArgumentsText(calls[0].arguments().init()),
                                  ",\n    \"calls\": [\n");
  for (const v1::Invocation& call : calls) {
    absl::StrAppend(&text, "        (", Quoted(call.method()), ", ",
                    ArgumentsText(call.arguments().call()), "),\n");
  }
  return text + "    ],\n}\n";
}

std::string CheckpointText(const google::protobuf::RepeatedPtrField<v1::Slot>& checkpoint) {
  std::string text =
      "# Each entry's shape, its values, and the entry that it is tied to.\nCHECKPOINT = {\n";
  for (const v1::Slot& slot : checkpoint) {
    absl::StrAppend(&text, "    ", Quoted(slot.name()), ": (", ShapeText(slot.shape()), ", ",
                    Quoted(slot.fill() == v1::Slot::FILL_UNSPECIFIED ? "" : Spoken(slot.fill())),
                    ", ", Quoted(slot.tied_to().empty() ? slot.name() : slot.tied_to()), "),\n");
  }
  return text + "}\n";
}

absl::Status RequirePythonFile(const Candidate& side) {
  if (side.message.has_record())
    return absl::NotFoundError(
        "the lock holds no code, and the old code is not here. Give it with --base REVISION");
  if (!side.message.has_repository())
    return absl::NotFoundError("one side is on the server, and a script can load only files");
  const std::string& path = side.message.repository().declarations(0).path();
  return absl::EndsWithIgnoreCase(path, ".py")
             ? absl::OkStatus()
             : absl::NotFoundError(
                   absl::StrCat("a script can import only Python files, and not ", path));
}

// What the script looks at. A checkpoint that no longer loads makes B raise.
std::string AspectShown(const v1::Discrepancy& discrepancy) {
  switch (discrepancy.aspect()) {
    case v1::ASPECT_UNSPECIFIED:
    case v1::ASPECT_CHECKPOINT:
      return "output";
    case v1::ASPECT_FINDINGS:
      return absl::StrContains(discrepancy.message(), Spoken(v1::FINDING_KIND_MUTATES_INPUT))
                 ? "output"
                 : "";
    case v1::ASPECT_UNCHECKED:
      return "";
    default:
      return Spoken(discrepancy.aspect());
  }
}

Labels LabelsFor(const std::string& aspect, const v1::Discrepancy& discrepancy,
                 const Terms& terms) {
  const v1::Inputs inputs = discrepancy.probe().inputs();
  const bool is_random = discrepancy.by_distribution() && aspect != "initialisation";
  Labels labels = {"all", is_random ? "random" : aspect, Spoken(inputs),
                   discrepancy.checkpoint().empty() ? "by_order" : "by_name"};
  if (terms.versions) labels.insert("versions");
  if (discrepancy.aspect() == v1::ASPECT_FINDINGS) labels.insert("inputs");
  if (inputs == v1::INPUTS_ZEROS || inputs == v1::INPUTS_TIES) labels.insert("kinks");
  // These two only adjust other parts.
  if (!labels.contains("gradient")) labels.erase("kinks");
  if (!labels.contains("gradient") && !labels.contains("output") && !labels.contains("training"))
    labels.erase("versions");
  return labels;
}

std::string Assemble(const Labels& labels, const std::string& case_text) {
  std::string script;
  bool is_wanted = false;
  for (const std::string_view line : absl::StrSplit(absl::StripSuffix(kTemplate, "\n"), '\n')) {
    std::string_view rest = absl::StripLeadingAsciiWhitespace(line);
    if (!absl::ConsumePrefix(&rest, "# part: ")) {
      if (is_wanted) absl::StrAppend(&script, line, "\n");
      continue;
    }
    if (rest == "case") script += case_text;
    const std::vector<std::string_view> own = absl::StrSplit(rest, ' ');
    is_wanted =
        std::ranges::any_of(own, [&](std::string_view label) { return labels.contains(label); });
  }
  return script;
}

}  // namespace

absl::StatusOr<std::string> ReproScript(const v1::Diff& diff, const v1::Discrepancy& discrepancy,
                                        const Candidate& a, const Candidate& b,
                                        const Terms& terms) {
  constexpr double kRounding = 1e-9;
  const std::string aspect = AspectShown(discrepancy);
  if (aspect.empty() || (diff.a().has_failure() && discrepancy.calls_a().empty()) ||
      (!terms.versions && diff.verdict() == v1::VERDICT_INCONCLUSIVE)) {
    return absl::NotFoundError("what failed is not a difference between two calls");
  }
  for (const Candidate* side : {&a, &b}) {
    if (absl::Status status = RequirePythonFile(*side); !status.ok()) return status;
  }
  const Calls& calls_b = discrepancy.calls_b().empty() && terms.versions ? discrepancy.calls_a()
                                                                         : discrepancy.calls_b();
  const Calls& calls_a =
      discrepancy.calls_a().empty() && terms.versions ? calls_b : discrepancy.calls_a();
  const v1::Precision precision = discrepancy.probe().precision();
  const std::string case_text = absl::StrCat(
      "FOUND = ", Quoted(discrepancy.message().empty() ? diff.summary() : discrepancy.message()),
      "\nASPECT = ", Quoted(aspect), "\n",
      aspect == "precision"
          ? absl::StrCat("DTYPE = getattr(torch, ", Quoted(Spoken(precision)), ")\n")
          : std::format("TOLERANCE = {}\n", std::max(terms.tolerance, kRounding)),
      "# A root may be relative to this file. An argument is an Array, or Python in quotes.\nA = ",
      SideText(a, diff.a(), calls_a),
      "B = ", SideText(b, terms.versions ? diff.a() : diff.b(), calls_b),
      discrepancy.checkpoint().empty() ? "" : CheckpointText(discrepancy.checkpoint()));
  Labels labels = LabelsFor(aspect, discrepancy, terms);
  if (absl::StrContains(case_text, "Config(")) labels.insert("config");
  return Assemble(labels, case_text);
}

void WriteRepro(const absl::StatusOr<std::string>& script, const fs::path& file) {
  if (!script.ok()) {
    Warn(absl::StrCat("--repro: there is no script, since ", script.status().message()));
    return;
  }
  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  // So that one that is written inside a checkout works in any clone of it.
  std::vector<std::pair<std::string, std::string>> roots;
  fs::path relative = ".";
  for (fs::path folder = fs::canonical(fs::absolute(file).parent_path());
       folder.has_relative_path();
       folder = folder.parent_path(), relative = (relative / "..").lexically_normal()) {
    roots.emplace_back(absl::StrCat(kRootKey, Quoted(folder.string())),
                       absl::StrCat(kRootKey, Quoted(relative.string())));
  }
  ReplaceFile(file, absl::StrReplaceAll(*script, roots));
  Warn("to see the difference without Census, run: python " + file.string());
}

}  // namespace census::client
