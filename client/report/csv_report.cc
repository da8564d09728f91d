#include "client/report/csv_report.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "proto/support/overview.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

constexpr std::string_view kMemberColumns =
    "census,member,outcome,repository,ref,path,line,symbol,commit,licence,paper,paper_title,"
    "code_sha,bucket,digest,family,reference,findings,init,call,failure,description,traits\r\n";

void AppendCell(std::string* row, const std::string& text) {
  std::string cell = Printable(text);
  const std::string_view start = absl::StripLeadingAsciiWhitespace(cell);
  if (start.find_first_of("=+-@") == 0) cell.insert(0, "'");
  // Some spreadsheets split at semicolons, which would start a new cell inside an unquoted one.
  const bool needs_quotes = cell.find_first_of(",;\"") != std::string::npos;
  *row +=
      needs_quotes ? absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"") : cell;
}

std::string Row(std::initializer_list<std::string> cells) {
  return absl::StrJoin(cells, ",", AppendCell) + "\r\n";
}

std::string RowsOf(const google::protobuf::RepeatedPtrField<v1::Member>& members) {
  const auto kind = [](std::string* out, const v1::Finding& finding) {
    *out += Spoken(finding.kind());
  };
  std::string rows;
  for (const v1::Member& member : members) {
    for (const v1::Source& source : member.sources()) {
      rows += Row({member.census(),
                   member.id(),
                   Spoken(member.outcome()),
                   source.repository(),
                   source.ref(),
                   source.path(),
                   absl::StrCat(source.line()),
                   source.symbol(),
                   source.commit(),
                   source.licence(),
                   source.paper().id(),
                   source.paper().title(),
                   member.code_sha(),
                   member.bucket(),
                   member.output().digest(),
                   member.family(),
                   member.reference(),
                   absl::StrJoin(member.findings(), ", ", kind),
                   Signature(member.arguments().init()),
                   Signature(member.arguments().call()),
                   Cause(member.failure()),
                   DescriptionOf(member),
                   member.has_traits() ? TraitsText(member.traits()) : ""});
    }
  }
  return rows;
}

}  // namespace

std::string MembersCsv(const google::protobuf::RepeatedPtrField<v1::Member>& members) {
  return absl::StrCat(kMemberColumns, RowsOf(members));
}

std::string CensusesCsv(const v1::CensusSet& set) {
  std::string csv(kMemberColumns);
  for (const v1::Census& census : set.censuses()) {
    for (const v1::Bucket& bucket : census.buckets()) {
      for (const v1::Cluster& cluster : bucket.clusters()) csv += RowsOf(cluster.members());
    }
    csv += RowsOf(census.not_compared());
  }
  return csv;
}

std::string ListCsv(const v1::ListCensusesResponse& list) {
  std::string csv = "census,battery,updated,examined,compared,outputs,families\r\n";
  for (const v1::CensusEntry& entry : list.censuses()) {
    csv += Row({entry.name(), entry.battery(), Date(entry.update_time()),
                absl::StrCat(entry.examined_count()), absl::StrCat(entry.implementation_count()),
                absl::StrCat(entry.output_count()), absl::StrCat(entry.family_count())});
  }
  return csv;
}

}  // namespace census::client
