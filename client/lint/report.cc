#include "client/lint/report.h"

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "client/lint/gathering.h"
#include "client/report/annotation.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

using Json = nlohmann::ordered_json;

std::string_view SymbolOf(std::string_view name) { return name.substr(name.rfind(':') + 1); }

std::string MessageOf(const v1::LintFinding& found) {
  const int others = found.also_reaches_size();
  return Printable(absl::StrCat(found.finding().evidence(), " (in ", SymbolOf(found.name()),
                                others == 0 ? "" : " and " + Count(others, "other"), ")"));
}

std::string MessageOf(const v1::LintGap& gap) {
  const auto append = [](std::string* out, int kind) {
    *out += KindName(static_cast<v1::FindingKind>(kind));
  };
  return Printable(
      absl::StrCat(SymbolOf(gap.name()), " was not checked", gap.kinds().empty() ? "" : " for ",
                   absl::StrJoin(gap.kinds(), ", ", append), ": ", OneLine(gap.reason())));
}

std::string Lead(const v1::Location& location) {
  return Printable(Place(location.path(), location.line())) + ": ";
}

Json SarifLocations(const v1::Location& location) {
  std::string uri;
  for (const unsigned char byte : WorkspacePath(location.path())) {
    const bool is_plain =
        absl::ascii_isalnum(byte) ||
        std::string_view("/._-").find(static_cast<char>(byte)) != std::string_view::npos;
    uri += is_plain ? std::string(1, static_cast<char>(byte)) : std::format("%{:02X}", byte);
  }
  Json place;
  place["physicalLocation"]["artifactLocation"]["uri"] = uri;
  place["physicalLocation"]["region"]["startLine"] = std::max(location.line(), 1);
  return Json::array({place});
}

// In a SARIF message, brackets make a link, and braces a placeholder.
Json SarifMessage(const std::string& text) {
  return {
      {"text", absl::StrReplaceAll(text, {{"[", "\\["}, {"]", "\\]"}, {"{", "{{"}, {"}", "}}"}})}};
}

Json SarifResult(const v1::LintFinding& found) {
  const v1::Finding& finding = found.finding();
  Json result = {{"ruleId", KindName(finding.kind())},
                 {"level", Counts(found) ? "error" : "note"},
                 {"message", SarifMessage(MessageOf(found))},
                 {"locations", SarifLocations(finding.location())}};
  if (!Counts(found)) {
    const bool is_accepted = !found.accepted().empty();
    result["suppressions"].push_back(
        {{"kind", is_accepted ? "external" : "inSource"},
         {"justification", is_accepted ? found.accepted() : finding.excuse()}});
  }
  return result;
}

}  // namespace

std::string FindingLines(const v1::LintReport& report) {
  std::string text;
  for (const v1::LintFinding& found : report.findings() | std::views::filter(Counts)) {
    absl::StrAppend(&text, Lead(found.finding().location()), KindName(found.finding().kind()), ": ",
                    MessageOf(found), "\n");
  }
  return text;
}

std::string ClosingLines(const v1::LintReport& report) {
  std::string text;
  int not_run = 0;
  for (const v1::LintGap& gap : report.gaps()) {
    absl::StrAppend(&text, Lead(gap.location()), "note: ", MessageOf(gap), "\n");
    not_run += gap.kinds().empty() ? 1 : 0;
  }
  const auto counted = static_cast<int>(std::ranges::count_if(report.findings(), Counts));
  const auto accepted = std::ranges::count_if(
      report.findings(), [](const v1::LintFinding& found) { return !found.accepted().empty(); });
  absl::StrAppend(&text, Count(counted, "finding"), " in ",
                  Count(report.implementation_count() - not_run, "implementation"), ".");
  if (accepted > 0) absl::StrAppend(&text, " Accepted in census.toml: ", accepted, ".");
  if (const auto excused = report.findings_size() - counted - accepted; excused > 0)
    absl::StrAppend(&text, " Left out as probably no fault: ", excused, ".");
  if (not_run > 0) absl::StrAppend(&text, " ", not_run, " more could not run.");
  return text + "\n";
}

std::string GithubAnnotations(const v1::LintReport& report) {
  std::string commands;
  for (const v1::LintFinding& found : report.findings() | std::views::filter(Counts)) {
    const v1::Finding& finding = found.finding();
    commands += Annotation(finding.location(), KindName(finding.kind()), MessageOf(found));
  }
  return commands;
}

std::string Sarif(const v1::LintReport& report) {
  Json run = {{"results", Json::array()}};
  run["tool"]["driver"]["name"] = "census lint";
  for (const std::string& name : FindingKindNames())
    run["tool"]["driver"]["rules"].push_back({{"id", name}});
  for (const v1::LintFinding& found : report.findings())
    run["results"].push_back(SarifResult(found));
  Json invocation = {{"executionSuccessful", true}};
  for (const v1::LintGap& gap : report.gaps()) {
    invocation["toolExecutionNotifications"].push_back(
        {{"level", "warning"},
         {"message", SarifMessage(MessageOf(gap))},
         {"locations", SarifLocations(gap.location())}});
  }
  run["invocations"].push_back(invocation);
  const Json log = {{"version", "2.1.0"}, {"runs", Json::array({run})}};
  return log.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace census::client
