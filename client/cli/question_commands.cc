// The commands that ask, and change nothing on the server.

#include <algorithm>
#include <format>
#include <iostream>

#include <absl/strings/str_cat.h>

#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/project/candidate.h"
#include "client/project/text_file.h"
#include "client/report/census_report.h"
#include "client/report/csv_report.h"
#include "client/report/diff_report.h"
#include "client/report/match_report.h"
#include "client/report/member_report.h"
#include "client/report/repro.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

// The server takes 64 MiB in one request.
constexpr size_t kMatchBytes = size_t{60} << 20U;

std::string ChangeLine(const v1::Change& change) {
  if (!change.erased()) return ResultLine(change.member());
  return "a source of the deleted submission " + change.member().sources(0).submission_id();
}

}  // namespace

void Show(const Options& options, const std::string& name, const std::string& battery) {
  v1::CensusSet set;
  const v1::Census& census = *set.add_censuses() = Session(options).GetCensus(name, battery);
  std::cout << (options.format == Format::kCsv ? CensusesCsv(set)
                                               : CensusReport(census, options.format));
}

void List(const Options& options, const std::string& query) {
  v1::ListCensusesRequest request;
  request.set_query(query);
  std::cout << ListReport(
      Session(options).connection().CallForAll<v1::ListCensusesResponse>(request), options.format);
}

void Members(const Options& options, const v1::ListMembersRequest& query) {
  const auto list = Session(options).connection().CallForAll<v1::ListMembersResponse>(query);
  Document document(options.format);
  if (options.format == Format::kJson || options.format == Format::kCsv) {
    std::cout << (options.format == Format::kCsv ? MembersCsv(list.members()) : JsonText(list));
    return;
  }
  if (list.members().empty()) document.Paragraph("There is no such member.");
  WriteMembers(list.members(), document);
  std::cout << document.text();
}

void Match(const Options& options, const std::string& candidate) {
  const Candidate local = ParseCandidate(candidate, options);
  if (!local.message.has_repository()) throw BadInput("give FILE:SYMBOL or an archive");
  v1::MatchRequest request;
  *request.mutable_repository() = local.message.repository();
  if (options.timeout) *request.mutable_timeout() = *options.timeout;
  size_t bytes = 0;
  for (const auto& [_, file] : local.bundle.files) {
    bytes += file.size;
    if (bytes > kMatchBytes)
      throw BadInput("match takes 60 MiB at most, since it stores nothing. Use submit");
    request.add_contents(file.Read());
  }
  std::cout << MatchReport(Session(options).connection().Call<v1::MatchResponse>(request),
                           options.format);
}

bool Diff(const Options& options, const std::string& a, const std::string& b,
          const DiffFlags& flags) {
  const Candidate side_a = ParseCandidate(a, options);
  const Candidate side_b = ParseCandidate(b, options);
  Session session(options);
  const v1::Diff diff = RunDiff(session, options, side_a, side_b, {.tolerance = flags.tolerance});
  if (!flags.json.empty()) ReplaceFile(flags.json, DiffReport(diff, Format::kJson));
  std::cout << DiffReport(diff, options.format) << std::flush;
  if (diff.verdict() == v1::VERDICT_SAME) return true;
  if (!flags.repro.empty()) {
    const auto shown = std::ranges::find_if(diff.discrepancies(), [](const v1::Discrepancy& one) {
      return one.aspect() <= v1::ASPECT_PRECISION;
    });
    WriteRepro(ReproScript(diff, shown == diff.discrepancies().end() ? v1::Discrepancy() : *shown,
                           side_a, side_b, {}),
               flags.repro);
  }
  return false;
}

void Watch(const Options& options, const std::string& name, const std::string& cursor,
           bool history) {
  Session session(options);
  v1::WatchCensusRequest request;
  request.set_name(name);
  request.set_cursor(cursor);
  try {
    v1::GetCensusRequest query;
    query.set_name(name);
    const auto now = session.connection().Call<v1::GetCensusResponse>(query);
    request.set_name(now.census().name());
    if (cursor.empty() && !history) request.set_cursor(now.cursor());
    Warn(absl::StrCat("watching ", request.name(), ": ", Headline(now.census())));
  } catch (const NotFound& error) {
    Warn(absl::StrCat(error.what(), ". Waiting for it"));
  }
  try {
    session.connection().Watch(request, [&](const v1::WatchCensusResponse& event) {
      const std::string kind = Spoken(event.change().kind());
      std::cout << (options.format == Format::kJson
                        ? JsonText(event, /*one_line=*/true)
                        : std::format("{:<6} {}", kind, ChangeLine(event.change())))
                << '\n'
                << std::flush;
    });
  } catch (const DeadlinePassed&) {
    return;
  }
}

}  // namespace census::client
