#include "client/report/match_report.h"

#include <format>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/report/csv_report.h"
#include "client/report/member_report.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

void WriteLikeness(const v1::Likeness& likeness, Document& document) {
  const bool is_reference = !likeness.reference().empty();
  const std::string what = is_reference ? "the reference " + document.Plain(likeness.reference())
                                        : absl::StrCat("family ", document.Code(likeness.family()),
                                                       " of ", document.Plain(likeness.census()),
                                                       likeness.description().empty() ? "" : ": ",
                                                       document.Plain(likeness.description()));
  document.Item(0, std::format("At distance {:.2f}, {}", likeness.distance(), what));
  if (!likeness.differences().empty()) {
    document.Detail(
        0, "yours differs: " + document.Plain(absl::StrJoin(likeness.differences(), ", ")));
  }
  document.Detail(0, "to see where, diff it with " +
                         document.Code(is_reference ? "'reference:" + likeness.reference() + "'"
                                                    : likeness.member_id()));
}

}  // namespace

std::string MatchReport(const v1::MatchResponse& match, Format format) {
  if (format == Format::kJson) return JsonText(match);
  if (format == Format::kCsv) return MembersCsv(match.matches());
  const v1::Member& own = match.member();
  Document document(format);
  document.Heading(1, own.bucket().empty()
                          ? "It was not compared"
                          : absl::StrCat(match.truncated() ? "Over " : "",
                                         Count(match.matches_size(), "match", "matches")));
  WriteMember(own, 0, document);
  if (!own.bucket().empty()) document.Detail(0, "digest " + document.Code(own.output().digest()));
  WriteDescription(own, 0, document);
  if (!own.reference().empty())
    document.Detail(0, "it is the reference: " + document.Plain(own.reference()));
  if (!match.nearest().empty()) document.Heading(2, "Nearest, from 0 (the same) to 1 (unrelated)");
  for (const v1::Likeness& likeness : match.nearest()) WriteLikeness(likeness, document);
  WriteMembers(match.matches(), document);
  document.Paragraph("A match has its family or its digest. " + document.Plain(match.caveat()));
  return document.text();
}

}  // namespace census::client
