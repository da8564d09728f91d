// The commands that submit.

#include <algorithm>
#include <iostream>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "client/check/batch.h"
#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/project/candidate.h"
#include "client/project/config.h"
#include "client/project/config_text.h"
#include "client/project/source_files.h"
#include "client/report/census_report.h"
#include "client/report/csv_report.h"
#include "client/report/member_report.h"
#include "client/report/progress.h"
#include "client/rpc/session.h"
#include "proto/support/declaration_text.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

void PrintCensuses(const v1::CensusSet& set, Format format, bool one_name) {
  if (format == Format::kCsv ||
      (format == Format::kJson && (!one_name || set.censuses_size() > 1))) {
    std::cout << (format == Format::kCsv ? CensusesCsv(set) : JsonText(set));
    return;
  }
  std::string_view separator;
  for (const v1::Census& census : set.censuses()) {
    std::cout << std::exchange(separator, "\n") << CensusReport(census, format);
  }
}

// Prints a submission's results as they come, and then its censuses.
void Follow(Session& session, const std::string& submission_id, const Options& options,
            bool one_name) {
  const bool streams = !options.server.empty();
  std::ostream& stream = options.format == Format::kText ? std::cout : std::cerr;
  const v1::Submission submission = session.Await(submission_id, [&](const v1::Member& member) {
    if (streams) PrintAboveProgress(stream, ResultLine(member) + '\n');
  });
  if (streams && submission.job_count() > 0) stream << '\n';

  v1::CensusSet set;
  for (const std::string& name : submission.censuses())
    *set.add_censuses() = session.GetCensus(name);
  if (!set.censuses().empty()) PrintCensuses(set, options.format, one_name);
  RequireAllFound(submission);
}

Bundle CollectToSubmit(const Options& options) {
  Selection selection = options.selection;
  selection.keeps_empty = !options.server.empty();
  return Collect(selection);
}

// Examines each implementation apart, since a submission would enter the server's censuses.
void ExamineUnlisted(const Options& options, const Bundle& bundle,
                     const Session::ResultSink& on_result) {
  Session session(options);
  Connection& connection = session.connection();
  connection.Upload(bundle);
  v1::FindImplementationsRequest search;
  *search.mutable_repository() = bundle.repositories.front();
  search.mutable_names()->Add(options.selection.names.begin(), options.selection.names.end());
  search.set_all(options.selection.all);
  const auto found = connection.Call<v1::FindImplementationsResponse>(search);
  WarnOf(found.omissions());
  RejectAny(found.unknown_names());
  if (found.implementations().empty())
    throw BadInput("there is no nn.Module or tensor function there");

  const auto info = connection.Call<v1::GetServerInfoResponse>(v1::GetServerInfoRequest());
  std::vector<v1::Member> members(found.implementations_size());
  RunBatch(members.size(), info.worker_count(), [&](size_t index) {
    const v1::Declaration& declaration =
        found.implementations(static_cast<int>(index)).declaration();
    v1::MatchRequest request;
    *request.mutable_repository() = CandidateIn(bundle, declaration).message.repository();
    if (options.timeout) *request.mutable_timeout() = *options.timeout;
    members[index] = connection.Call<v1::MatchResponse>(request).member();
    return std::string();
  });
  std::ranges::for_each(members, on_result);
}

}  // namespace

void TakeCensus(const Options& options) {
  const Bundle bundle = CollectToSubmit(options);
  Session session(options);
  // The shape of the JSON follows from the command line, never from what was found.
  const bool one_name = options.selection.names.size() == 1 && !options.selection.all;
  Follow(session, session.Submit(bundle).id(), options, one_name);
}

void Detach(const Options& options) {
  const Bundle bundle = CollectToSubmit(options);
  const v1::Submission submission = Session(options).Submit(bundle);
  std::cout << (options.format == Format::kJson ? JsonText(submission) : submission.id() + "\n");
}

void Wait(const Options& options, const std::string& submission_id) {
  Session session(options);
  Follow(session, submission_id, options, /*one_name=*/true);
}

void Init(const Options& options) {
  Selection selection = options.selection;
  selection.tolerant = true;
  const Bundle bundle = Collect(selection);
  const fs::path& root = bundle.roots.front();
  const Config config = fs::exists(kConfigName) ? ReadConfig(kConfigName) : Config{.root = root};
  if (!IsWithin(root, config.root)) {
    throw BadInput(absl::StrCat(kConfigName, " here is for ", config.root.string(),
                                ". Run this in another folder"));
  }

  std::map<std::pair<std::string, std::string>, std::string> entries;
  const auto add_entry = [&](const v1::Member& member) {
    v1::Source source = member.sources(0);
    source.set_path((root / source.path()).lexically_relative(config.root).string());
    const bool declared =
        std::ranges::any_of(config.implementations, [&](const Config::Entry& entry) {
          const v1::Declaration& known = entry.declaration;
          return known.symbol() == source.symbol() &&
                 (known.path().empty() || known.path() == source.path());
        });
    if (declared) return;
    std::string& text = entries[{source.path(), source.symbol()}];
    if (member.has_failure()) {
      const std::string cause =
          absl::StrCat(Spoken(member.outcome()), ": ", member.failure().message());
      Warn(absl::StrCat(source.path(), ": ", source.symbol(), " was not compared. See its entry"));
      text = absl::StrCat("# ", Printable(absl::StrReplaceAll(cause, {{"\n", " "}})), "\n");
    }
    text += DeclarationText(member, source);
  };
  if (options.server.empty()) {
    RequireAllFound(Session(options).Examine(bundle, add_entry));
  } else {
    ExamineUnlisted(options, bundle, add_entry);
  }

  std::string added;
  for (const auto& [_, text] : entries) absl::StrAppend(&added, "\n", text);
  AppendToConfig(added, root);
  std::cout << "Added " << Count(static_cast<int>(entries.size()), "implementation") << " to "
            << kConfigName << ".\n";
}

}  // namespace census::client
