// All that comes from users or from the server enters the template through Quoted.

#include "client/report/repro.h"

#include <algorithm>
#include <format>
#include <optional>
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
using Slots = google::protobuf::RepeatedPtrField<v1::Slot>;
using Labels = std::set<std::string, std::less<>>;

constexpr std::string_view kTemplate =
#include "report/repro.py.inc"
    ;
constexpr std::string_view kInterpreting =
#include "../server/worker/python/census_worker/findings/demonstrations/interpreting.py.inc"
    ;
// At the start of a line, so that nothing quoted can be taken for it.
constexpr std::string_view kRootKey = "\n    \"root\": ";

// Python reads C's escapes.
std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::StrReplaceAll(absl::Utf8SafeCEscape(text), {{"\\'", "'"}}), "\"");
}

std::string ValueInPython(const v1::Value& value) {
  if (value.has_array()) {
    return absl::StrCat("Array(", ShapeText(value.array().shape()), ", ",
                        Quoted(value.array().dtype()), ")");
  }
  if (!value.has_tuple()) return Quoted(value.python());
  const auto append = [](std::string* out, const v1::Value& item) { *out += ValueInPython(item); };
  return absl::StrCat("[", absl::StrJoin(value.tuple().items(), ", ", append), "]");
}

std::string ArgumentsText(const google::protobuf::RepeatedPtrField<v1::Argument>& arguments) {
  std::vector<std::string> passed;
  for (const v1::Argument& argument : arguments) {
    if (argument.origin() != v1::ORIGIN_DEFAULT)
      passed.push_back(
          absl::StrCat(Quoted(argument.name()), ": ", ValueInPython(argument.value())));
  }
  return absl::StrCat("{", absl::StrJoin(passed, ", "), "}");
}

// The items of a side's dict, each from the start of its line.
std::vector<std::string> ItemsOf(const Candidate& side, const v1::Member& member, Calls calls) {
  if (calls.empty()) *calls.Add()->mutable_arguments() = member.arguments();
  const v1::Declaration& declaration = side.message.repository().declarations(0);
  const auto append = [](std::string* out, const v1::Invocation& call) {
    absl::StrAppend(out, "(", Quoted(call.method()), ", ", ArgumentsText(call.arguments().call()),
                    ")");
  };
  return {
      absl::StrCat(kRootKey, Quoted(side.bundle.roots.front().string())),
      "\n    \"commit\": " + Quoted(side.bundle.copy_of),
      "\n    \"path\": " + Quoted(declaration.path()),
      "\n    \"symbol\": " + Quoted(declaration.symbol()),
      "\n    \"init\": " + ArgumentsText(calls[0].arguments().init()),
      absl::StrCat("\n    \"calls\": [", absl::StrJoin(calls, ",\n              ", append), "]")};
}

std::string SidesText(const std::vector<std::string>& a, std::vector<std::string> b) {
  std::erase_if(b, [&](const std::string& item) { return std::ranges::count(a, item) > 0; });
  return absl::StrCat(
      "# A root may be relative to this file. An argument is an Array, or Python in quotes.\nA = {",
      absl::StrJoin(a, ","), "\n}\nB = A | {", absl::StrJoin(b, ","), "\n}\n");
}

std::string CheckpointText(const Slots& checkpoint) {
  std::string text =
      "# Each entry's shape, and its kind of values or the entry that it is tied to.\nCHECKPOINT = "
      "{\n";
  for (const v1::Slot& slot : checkpoint) {
    const std::string fill = slot.fill() == v1::Slot::FILL_UNSPECIFIED ? "" : Spoken(slot.fill());
    absl::StrAppend(&text, "    ", Quoted(slot.name()), ": (", ShapeText(slot.shape()), ", ",
                    Quoted(slot.tied_to().empty() ? fill : slot.tied_to()), "),\n");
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
    case v1::ASPECT_UNCHECKED:
      return "";
    default:
      return Spoken(discrepancy.aspect());
  }
}

Labels LabelsFor(const std::string& aspect, const v1::Discrepancy& discrepancy,
                 std::string_view case_text) {
  const v1::Inputs inputs = discrepancy.probe().inputs();
  Labels labels = {aspect, Spoken(inputs)};
  if (aspect == "output" || aspect == "training" || aspect == "gradient")
    labels.insert(discrepancy.by_distribution() ? "random" : "exact");
  if (aspect != "defaults") labels.insert("calls");
  if (aspect != "defaults" && aspect != "initialisation")
    labels.insert(absl::StrContains(case_text, "\nCHECKPOINT") ? "by_name" : "by_order");
  labels.insert(discrepancy.aspect() == v1::ASPECT_CHECKPOINT ? "strict" : "lenient");
  if (inputs == v1::INPUTS_ZEROS || inputs == v1::INPUTS_TIES) labels.insert("kinks");
  // One too many of these only makes the script longer.
  for (const auto& [sign, label] :
       {std::pair("Config(", "config"), std::pair("lambda *arrays:", "packed"),
        std::pair("int", "integers"), std::pair("\"bool\"", "booleans"), std::pair("\"*\"", "star"),
        std::pair(": [A", "lists"), std::pair(": [\"", "lists"), std::pair(": [[", "lists"),
        std::pair(": []", "lists")}) {
    if (absl::StrContains(case_text, sign)) labels.insert(label);
  }
  return labels;
}

std::string Assemble(const Labels& labels, const std::string& case_text) {
  constexpr std::string_view kMark = "# only: ";
  std::string script;
  // The indentation of the statement that is being dropped, and whether its first line has come.
  std::optional<size_t> dropping;
  bool has_begun = false;
  const std::string_view body = kTemplate.substr(kTemplate.find(R"(""")"));
  for (const std::string_view line : absl::StrSplit(absl::StripSuffix(body, "\n"), '\n')) {
    const size_t indent = line.find_first_not_of(' ');
    std::string_view rest = absl::StripLeadingAsciiWhitespace(line);
    const bool closes = rest.find_first_of(")]}") == 0;
    if (dropping && (!std::exchange(has_begun, true) || indent > *dropping || closes)) continue;
    dropping.reset();
    if (!absl::ConsumePrefix(&rest, kMark)) {
      absl::StrAppend(&script, line, "\n");
      continue;
    }
    if (rest == "case") script += case_text + "\n\n";
    const std::vector<std::string_view> own = absl::StrSplit(rest, ' ');
    if (std::ranges::none_of(own, [&](std::string_view label) { return labels.contains(label); }))
      dropping = indent;
    has_begun = false;
  }
  return script;
}

// Null unless a finding's script shows the discrepancy best.
const v1::Finding* FindingToShow(const v1::Diff& diff, const v1::Discrepancy& discrepancy) {
  if (!discrepancy.finding().script().empty()) return &discrepancy.finding();
  // Only a script that leaves room around each tensor shows this.
  const auto stray = std::ranges::find(diff.b().findings(), v1::FINDING_KIND_WRITES_OUT_OF_BOUNDS,
                                       &v1::Finding::kind);
  return stray == diff.b().findings().end() || stray->script().empty() ? nullptr : &*stray;
}

}  // namespace

absl::StatusOr<std::string> ReproScript(const v1::Diff& diff, const v1::Discrepancy& discrepancy,
                                        const Candidate& a, const Candidate& b,
                                        const Terms& terms) {
  constexpr double kRounding = 1e-9;
  // Triton's own interpreter casts to float32 where a kernel says so.
  constexpr double kRoundingInKernels = 1e-5;
  if (const v1::Finding* finding = FindingToShow(diff, discrepancy);
      finding != nullptr && RequirePythonFile(b).ok())
    return FindingScript(*finding, b.bundle.roots.front());
  const bool has_kernels = diff.a().kernels_size() + diff.b().kernels_size() > 0;
  const std::string aspect = AspectShown(discrepancy);
  if (aspect.empty() || (diff.a().has_failure() && discrepancy.calls_a().empty()) ||
      (!terms.versions && diff.verdict() == v1::VERDICT_INCONCLUSIVE)) {
    return absl::NotFoundError("what failed is not a difference between two calls");
  }
  if (discrepancy.aspect() == v1::ASPECT_UNSPECIFIED && diff.verdict() != v1::VERDICT_DIFFERENT) {
    return absl::NotFoundError(absl::StrCat("only the probe ", diff.difference().probe(),
                                            " shows it, which no script repeats"));
  }
  for (const Candidate* side : {&a, &b}) {
    if (absl::Status status = RequirePythonFile(*side); !status.ok()) return status;
  }
  const Calls& calls_b = discrepancy.calls_b().empty() && terms.versions ? discrepancy.calls_a()
                                                                         : discrepancy.calls_b();
  const Calls& calls_a =
      discrepancy.calls_a().empty() && terms.versions ? calls_b : discrepancy.calls_a();
  const v1::Precision precision = discrepancy.probe().precision();
  // An old version may have had an empty state_dict, which must load too.
  const bool by_name =
      !discrepancy.checkpoint().empty() || discrepancy.aspect() == v1::ASPECT_CHECKPOINT;
  const std::string case_text = absl::StrCat(
      "FOUND = ", Quoted(discrepancy.message().empty() ? diff.summary() : discrepancy.message()),
      "\nASPECT = ", Quoted(aspect), "\n",
      aspect == "precision"
          ? absl::StrCat("DTYPE = getattr(torch, ", Quoted(Spoken(precision)), ")\n")
          : std::format("TOLERANCE = {}\n",
                        std::max(terms.tolerance, has_kernels ? kRoundingInKernels : kRounding)),
      SidesText(ItemsOf(a, diff.a(), calls_a),
                ItemsOf(b, terms.versions ? diff.a() : diff.b(), calls_b)),
      by_name ? CheckpointText(discrepancy.checkpoint()) : "");
  Labels labels = LabelsFor(aspect, discrepancy, case_text);
  if (terms.versions) labels.insert("versions");
  if (!a.bundle.copy_of.empty()) labels.insert("git");
  if (!has_kernels) return Assemble(labels, case_text);
  return Assemble(labels, absl::StrCat(kInterpreting.substr(kInterpreting.find("import ")),
                                       "\n\ninterpret_kernels()\n", case_text));
}

std::string FindingScript(const v1::Finding& finding, const fs::path& root) {
  return absl::StrReplaceAll(finding.script(), {{absl::StrCat(kRootKey, Quoted(".")),
                                                 absl::StrCat(kRootKey, Quoted(root.string()))}});
}

void SaveScript(const std::string& script, const fs::path& file) {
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
  ReplaceFile(file, absl::StrReplaceAll(script, roots));
}

void WriteRepro(const absl::StatusOr<std::string>& script, const fs::path& file) {
  if (!script.ok()) {
    Warn(absl::StrCat("--repro: there is no script, since ", script.status().message()));
    return;
  }
  SaveScript(*script, file);
  Warn("to see the difference without Census, run: python " + file.string());
}

}  // namespace census::client
