#include "client/report/diff_report.h"

#include <format>
#include <ranges>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/report/member_report.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

void WriteDivergence(std::string_view side, const v1::Divergence& divergence, int depth,
                     Document& document) {
  const v1::Location& location = divergence.location();
  if (location.path().empty() && divergence.operation().empty()) return;
  std::string text = absl::StrCat(
      side, ": ",
      document.Code(divergence.operation().empty() ? "the output" : divergence.operation()));
  if (!location.path().empty())
    absl::StrAppend(&text, " at ", document.Code(Place(location.path(), location.line())));
  if (!location.text().empty()) absl::StrAppend(&text, ": ", document.Code(location.text()));
  document.Item(depth, text);
}

std::string ValueText(const v1::Value& value) {
  if (value.has_array()) return value.array().dtype() + ShapeText(value.array().shape());
  if (!value.has_tuple()) return value.python();
  const auto append = [](std::string* out, const v1::Value& item) { *out += ValueText(item); };
  return absl::StrCat("(", absl::StrJoin(value.tuple().items(), ", ", append), ")");
}

// "init(dim=12)"
std::string CallText(std::string_view name,
                     const google::protobuf::RepeatedPtrField<v1::Argument>& arguments) {
  std::vector<std::string> passed;
  for (const v1::Argument& argument : arguments) {
    if (argument.origin() != v1::ORIGIN_DEFAULT)
      passed.push_back(absl::StrCat(argument.name(), "=", ValueText(argument.value())));
  }
  return absl::StrCat(name, "(", absl::StrJoin(passed, ", "), ")");
}

void WriteCalls(const v1::Discrepancy& discrepancy, int depth, Document& document) {
  const auto& calls = discrepancy.calls_b().empty() ? discrepancy.calls_a() : discrepancy.calls_b();
  if (calls.empty()) return;
  std::vector<std::string> steps;
  if (!calls[0].arguments().init().empty())
    steps.push_back(document.Code(CallText("init", calls[0].arguments().init())));
  for (const v1::Invocation& call : calls) {
    if (discrepancy.aspect() != v1::ASPECT_INITIALISATION)
      steps.push_back(document.Code(
          CallText(call.method().empty() ? "call" : call.method(), call.arguments().call())));
  }
  if (steps.empty()) return;
  const v1::PlannedProbe& probe = discrepancy.probe();
  document.Item(
      depth,
      absl::StrCat(
          "To see it: ", absl::StrJoin(steps, ", then "),
          probe.precision() == v1::PRECISION_UNSPECIFIED ? "" : ", in " + Spoken(probe.precision()),
          probe.inputs() == v1::INPUTS_UNSPECIFIED ? ""
                                                   : " (inputs: " + Spoken(probe.inputs()) + ")",
          "."));
}

void WriteLines(const v1::Discrepancy& discrepancy, int depth, Document& document) {
  const int shown = discrepancy.aspect() == v1::ASPECT_UNCHECKED ? 20 : 3;
  for (const v1::Location& line : discrepancy.locations() | std::views::take(shown)) {
    const v1::Location& parting = discrepancy.difference().b().location();
    if (line.text().empty() || (line.path() == parting.path() && line.line() == parting.line()))
      continue;
    document.Item(depth,
                  absl::StrCat(discrepancy.aspect() == v1::ASPECT_UNCHECKED ? "" : "Look at ",
                               document.Code(Place(line.path(), line.line())),
                               discrepancy.in_a() ? " of A: " : ": ", document.Code(line.text())));
  }
  if (discrepancy.locations_size() > shown)
    document.Item(
        depth, absl::StrCat("And ", Count(discrepancy.locations_size() - shown, "more line"), "."));
}

}  // namespace

void WriteDifference(const v1::Difference& difference, int depth, std::string_view a,
                     std::string_view b, Document& document) {
  if (const std::string gaps = DifferenceText(difference); !gaps.empty()) {
    document.Item(depth, absl::StrCat("On the probe ", document.Code(difference.probe()), ", ",
                                      document.Plain(gaps), "."));
  }
  if (difference.a().ByteSizeLong() + difference.b().ByteSizeLong() == 0) return;
  document.Item(depth, "The values first part here:");
  WriteDivergence(a, difference.a(), depth + 1, document);
  WriteDivergence(b, difference.b(), depth + 1, document);
}

void WriteDiscrepancy(const v1::Discrepancy& discrepancy, int depth, std::string_view a,
                      std::string_view b, Document& document) {
  WriteCalls(discrepancy, depth, document);
  if (discrepancy.largest_gap() > 0 && !discrepancy.differing_probes().empty()) {
    document.Item(depth, std::format("It shows on {}, and the largest relative gap is {:.2g}.",
                                     Count(discrepancy.differing_probes_size(), "probe"),
                                     discrepancy.largest_gap()));
  }
  v1::Difference difference = discrepancy.difference();
  if (absl::StrContains(discrepancy.message(), difference.mismatch())) difference.clear_mismatch();
  WriteDifference(difference, depth, a, b, document);
  WriteLines(discrepancy, depth, document);
}

std::string DiffReport(const v1::Diff& diff, Format format) {
  if (format == Format::kJson) return JsonText(diff);
  Document document(format);
  document.Heading(1, "Verdict: " + document.Plain(diff.summary()));
  if (diff.has_difference()) WriteDifference(diff.difference(), 0, "A", "B", document);
  for (v1::Discrepancy discrepancy : diff.discrepancies()) {
    if (discrepancy.difference().SerializeAsString() == diff.difference().SerializeAsString())
      discrepancy.clear_difference();
    document.Item(0, document.Plain(absl::StrCat("[", Spoken(discrepancy.aspect()), "] ",
                                                 discrepancy.message())));
    WriteDiscrepancy(discrepancy, 1, "A", "B", document);
  }
  if (!diff.corresponding_weights().empty()) document.Item(0, "These weights correspond:");
  for (const v1::Correspondence& weights : diff.corresponding_weights())
    document.Item(1, document.Plain(CorrespondenceText(weights)));
  for (const auto& [label, probes] : {std::pair("Probes with a gap: ", &diff.differing_probes()),
                                      std::pair("Probes that agree: ", &diff.agreeing_probes())}) {
    if (!probes->empty())
      document.Item(0, label + document.Plain(absl::StrJoin(*probes, ", ")) + ".");
  }
  if (diff.planned_probe_count() > 0)
    document.Item(0, absl::StrCat("Both sides also took ",
                                  Count(diff.planned_probe_count(), "planned probe"), "."));
  for (const std::string& note : diff.notes()) document.Item(0, document.Plain(note));
  for (const auto& [label, member] : {std::pair("A", &diff.a()), std::pair("B", &diff.b())}) {
    document.Heading(2, absl::StrCat(label, member->reference().empty() ? "" : ": ",
                                     document.Plain(member->reference())));
    WriteMember(*member, 0, document);
    WriteDescription(*member, 0, document);
  }
  document.Paragraph(document.Plain(diff.caveat()));
  return document.text();
}

}  // namespace census::client
