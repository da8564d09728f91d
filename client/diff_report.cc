#include "client/diff_report.h"

#include <format>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/member_report.h"
#include "client/words.h"

namespace census::client {
namespace {

std::string RelationText(const v1::Difference& difference) {
  switch (difference.relation()) {
    case v1::RELATION_KIND_FACTOR:
      return std::format("B is A times a constant factor, {:.6g}", difference.relation_value());
    case v1::RELATION_KIND_OFFSET:
      return std::format("B is A plus a constant offset, {:.6g}", difference.relation_value());
    case v1::RELATION_KIND_PERMUTATION:
      return "B is a permutation of A: the same values in another order";
    default:
      return "";
  }
}

void WriteDivergence(std::string_view side, const v1::Divergence& divergence, Document& document) {
  const v1::Location& location = divergence.location();
  if (location.path().empty() && divergence.operation().empty()) return;
  std::string text = absl::StrCat(
      side, ": ",
      document.Code(divergence.operation().empty() ? "the output" : divergence.operation()));
  if (!location.path().empty())
    absl::StrAppend(&text, " at ", document.Code(Place(location.path(), location.line())));
  if (!location.text().empty()) absl::StrAppend(&text, ": ", document.Code(location.text()));
  document.Item(1, text);
}

void WriteDifference(const v1::Difference& difference, Document& document) {
  std::vector<std::string> facts;
  if (difference.largest_absolute_gap() > 0) {
    facts.push_back(std::format("the largest gap is {:.2g} absolute and {:.2g} relative",
                                difference.largest_absolute_gap(),
                                difference.largest_relative_gap()));
  }
  for (const std::string& fact : {difference.mismatch(), RelationText(difference)}) {
    if (!fact.empty()) facts.push_back(document.Plain(fact));
  }
  document.Item(0, absl::StrCat("On the probe ", document.Code(difference.probe()), ", ",
                                absl::StrJoin(facts, "; "), "."));
  if (difference.a().ByteSizeLong() + difference.b().ByteSizeLong() == 0) return;
  document.Item(0, "The values first part here:");
  WriteDivergence("A", difference.a(), document);
  WriteDivergence("B", difference.b(), document);
}

}  // namespace

std::string DiffReport(const v1::Diff& diff, Format format) {
  if (format == Format::kJson) return JsonText(diff);
  Document document(format);
  document.Heading(1, "Verdict: " + document.Plain(diff.summary()));
  if (diff.has_difference()) WriteDifference(diff.difference(), document);
  for (const auto& [label, probes] : {std::pair("Probes with a gap: ", &diff.differing_probes()),
                                      std::pair("Probes that agree: ", &diff.agreeing_probes())}) {
    if (!probes->empty())
      document.Item(0, label + document.Plain(absl::StrJoin(*probes, ", ")) + ".");
  }
  for (const std::string& note : diff.notes()) document.Item(0, document.Plain(note));
  for (const auto& [label, member] : {std::pair("A", &diff.a()), std::pair("B", &diff.b())}) {
    document.Heading(2, absl::StrCat(label, member->reference().empty() ? "" : ": ",
                                     document.Plain(member->reference())));
    WriteMember(*member, 0, document);
  }
  document.Paragraph(document.Plain(diff.caveat()));
  return document.text();
}

}  // namespace census::client
