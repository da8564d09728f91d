#include "client/report/member_report.h"

#include <format>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/declaration_text.h"
#include "proto/support/overview.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

constexpr size_t kShaDigits = 8;

std::string SourceText(const v1::Source& source, const std::string& census,
                       const Document& document) {
  std::string text = document.Code(PlaceOf(source));
  if (!census.empty() && source.symbol() != census)
    absl::StrAppend(&text, " as ", document.Code(source.symbol()));
  if (source.has_paper()) {
    absl::StrAppend(&text, " · paper ", document.Plain(source.paper().id()));
    if (!source.paper().title().empty()) {
      absl::StrAppend(&text, " “", document.Plain(source.paper().title()), "”");
    }
  }
  if (!source.licence().empty()) absl::StrAppend(&text, " · ", document.Plain(source.licence()));
  return text;
}

void WriteLine(const v1::Location& location, int depth, Document& document) {
  document.Detail(
      depth, absl::StrCat(document.Code(Place(location.path(), location.line())),
                          location.text().empty() ? "" : ": ", document.Code(location.text())));
}

void WriteNextStep(const v1::Member& member, int depth, Document& document) {
  const NextStep step = NextStepFor(member);
  if (!step.advice.empty()) document.Detail(depth, "next: " + document.Plain(step.advice));
  if (step.declaration.empty()) return;
  document.Detail(depth, "to try other arguments, put this in census.toml and change it:");
  document.Listing(depth, step.declaration);
}

void WriteFailure(const v1::Member& member, int depth, Document& document) {
  const v1::Failure& failure = member.failure();
  const std::string stage =
      failure.stage() == v1::STAGE_UNSPECIFIED ? "" : " at " + Spoken(failure.stage());
  document.Detail(
      depth, absl::StrCat(Spoken(member.outcome()), stage, ": ", document.Plain(Cause(failure))));
  if (failure.has_location()) WriteLine(failure.location(), depth, document);
  if (!failure.log().empty()) {
    document.Detail(depth, "it printed:");
    document.Listing(depth, failure.log());
  }
  if (failure.attempts() > 0) {
    document.Detail(depth, absl::StrCat("tried ", Count(failure.attempts(), "set"), " of arguments",
                                        failure.tried().empty() ? "" : ", on these inputs:"));
    if (!failure.tried().empty()) document.Listing(depth, absl::StrJoin(failure.tried(), "\n"));
  }
  WriteNextStep(member, depth, document);
}

void WriteProbing(const v1::Member& member, int depth, Document& document) {
  if (!member.no_family_reason().empty()) {
    document.Detail(depth, "no family: " + document.Plain(OneLine(member.no_family_reason())));
  }
  for (const std::string& note : member.probe_notes())
    document.Detail(depth, "probes: " + document.Plain(note));
  for (const v1::Mask& mask : member.masks()) {
    if (mask.polarity() == v1::MASK_POLARITY_UNSPECIFIED) continue;
    document.Detail(depth, absl::StrCat("mask ", document.Code(mask.argument()), ": ",
                                        Spoken(mask.polarity())));
  }
  for (const v1::Finding& finding : member.findings()) {
    document.Detail(depth, absl::StrCat("finding: ", Spoken(finding.kind()), ": ",
                                        document.Plain(finding.evidence())));
    if (finding.has_location()) WriteLine(finding.location(), depth, document);
    if (!finding.excuse().empty())
      document.Detail(depth, "probably no fault: " + document.Plain(finding.excuse()));
  }
  for (const auto& [reason, not_run] : NotChecked(member)) {
    std::vector<std::string> kinds;
    for (const v1::FindingKind kind : not_run) kinds.push_back(Spoken(kind));
    const bool is_all = std::ssize(kinds) == member.self_checks_size();
    document.Detail(depth, absl::StrCat(is_all ? "no self-check ran"
                                               : "not checked for " + absl::StrJoin(kinds, ", "),
                                        ": ", document.Plain(OneLine(reason))));
  }
}

}  // namespace

std::map<std::string, std::vector<v1::FindingKind>> NotChecked(const v1::Member& member) {
  std::map<std::string, std::vector<v1::FindingKind>> kinds;
  for (const v1::SelfCheck& check : member.self_checks()) {
    if (check.state() == v1::SELF_CHECK_STATE_COULD_NOT_RUN)
      kinds[check.reason()].push_back(check.kind());
  }
  return kinds;
}

void WriteMember(const v1::Member& member, int depth, Document& document) {
  const std::string form = member.form() == v1::FORM_UNSPECIFIED ? "file" : Spoken(member.form());
  std::string head =
      absl::StrCat(form, " ", document.Code(member.code_sha().substr(0, kShaDigits)));
  if (!member.sources().empty())
    absl::StrAppend(&head, " ", SourceText(member.sources(0), member.census(), document));
  document.Item(depth, head);
  for (int i = 1; i < member.sources_size(); ++i) {
    document.Detail(depth, "also " + SourceText(member.sources(i), member.census(), document));
  }
  document.Detail(depth, absl::StrCat("member ", document.Code(member.id()),
                                      member.family().empty() ? "" : ", family ",
                                      document.Code(member.family())));
  if (member.withdrawn()) document.Detail(depth, "withdrawn from its census");
  if (!member.arguments().init().empty()) {
    document.Detail(depth, "init " + document.Code(Signature(member.arguments().init())));
  }
  if (!member.arguments().call().empty()) {
    document.Detail(depth, "call " + document.Code(Signature(member.arguments().call())));
  }
  for (const std::string& adaptation : member.adaptations()) {
    document.Detail(depth, "adapted: " + document.Plain(adaptation));
  }
  WriteProbing(member, depth, document);
  if (member.has_failure()) WriteFailure(member, depth, document);
  if (member.outcome() == v1::OUTCOME_FIXTURE_ONLY) {
    document.Detail(depth, "fixture only: it ran, but takes no array argument");
  }
}

void WriteDescription(const v1::Member& member, int depth, Document& document) {
  if (const std::string description = DescriptionOf(member); !description.empty())
    document.Detail(depth, "computes: " + document.Plain(description));
  if (member.has_traits()) document.Detail(depth, "traits: " + TraitsText(member.traits()));
}

void WriteMembers(const google::protobuf::RepeatedPtrField<v1::Member>& members,
                  Document& document) {
  std::map<std::string, std::vector<const v1::Member*>> by_census;
  for (const v1::Member& member : members) by_census[member.census()].push_back(&member);
  for (const auto& [census, list] : by_census) {
    document.Heading(2, absl::StrCat(document.Plain(census), ": ",
                                     Count(static_cast<int>(list.size()), "member")));
    for (const v1::Member* member : list) {
      WriteMember(*member, 0, document);
      if (member->bucket().empty()) continue;
      document.Detail(0, "digest " + document.Code(member->output().digest()));
      WriteDescription(*member, 0, document);
    }
  }
}

std::string ResultLine(const v1::Member& member) {
  const std::string result = member.outcome() == v1::OUTCOME_COMPARED ? member.output().digest()
                                                                      : Spoken(member.outcome());
  const std::string place = member.sources().empty() ? "" : PlaceOf(member.sources(0));
  const std::string family = member.family().empty() ? "" : "family " + member.family();
  return Printable(std::format("{:<18} {:<19} {} {}", result, family, member.census(), place));
}

}  // namespace census::client
