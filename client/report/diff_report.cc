#include "client/report/diff_report.h"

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

}  // namespace

void WriteDifference(const v1::Difference& difference, int depth, std::string_view a,
                     std::string_view b, Document& document) {
  document.Item(depth, absl::StrCat("On the probe ", document.Code(difference.probe()), ", ",
                                    document.Plain(DifferenceText(difference)), "."));
  if (difference.a().ByteSizeLong() + difference.b().ByteSizeLong() == 0) return;
  document.Item(depth, "The values first part here:");
  WriteDivergence(a, difference.a(), depth + 1, document);
  WriteDivergence(b, difference.b(), depth + 1, document);
}

std::string DiffReport(const v1::Diff& diff, Format format) {
  if (format == Format::kJson) return JsonText(diff);
  Document document(format);
  document.Heading(1, "Verdict: " + document.Plain(diff.summary()));
  if (diff.has_difference()) WriteDifference(diff.difference(), 0, "A", "B", document);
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
