// The commands for what one has submitted: list it, cancel it, retire it.

#include <algorithm>
#include <iostream>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/rpc/session.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

std::string SubmissionLine(const v1::Submission& submission) {
  std::string line = absl::StrCat(submission.id(), "  ", Date(submission.create_time()), "  ",
                                  Spoken(submission.state()));
  if (submission.job_count() > 0) {
    absl::StrAppend(&line, ", ", submission.finished_job_count(), " of ",
                    Count(submission.job_count(), "job"));
  }
  return Printable(absl::StrCat(line, "  ", absl::StrJoin(submission.repositories(), ", "))) + '\n';
}

std::string RefText(const std::string& ref) { return ref.empty() ? "''" : ref; }

v1::RepositoryEntry OwnRepository(Session& session, const std::string& name) {
  v1::ListRepositoriesRequest query;
  query.add_names(name);
  const auto list = session.connection().Call<v1::ListRepositoriesResponse>(query);
  if (list.repositories().empty() || list.repositories(0).refs().empty()) {
    throw BadInput(absl::StrCat("you have no sources in a repository named '", name,
                                "'. See: census repositories"));
  }
  return list.repositories(0);
}

}  // namespace

void ListSubmissions(const Options& options, bool only_unfinished) {
  v1::ListSubmissionsRequest query;
  query.set_unfinished(only_unfinished);
  const auto list = Session(options).connection().CallForAll<v1::ListSubmissionsResponse>(query);
  if (options.format == Format::kJson) {
    std::cout << JsonText(list);
    return;
  }
  if (list.submissions().empty()) Warn("you have no such submission");
  for (const v1::Submission& submission : list.submissions())
    std::cout << SubmissionLine(submission);
}

void Cancel(const Options& options, const std::vector<std::string>& submission_ids) {
  Session session(options);
  for (const std::string& id : submission_ids) {
    v1::CancelSubmissionRequest request;
    request.set_id(id);
    std::cout << SubmissionLine(
        session.connection().Call<v1::CancelSubmissionResponse>(request).submission());
  }
}

void ListRepositories(const Options& options) {
  const auto list = Session(options).connection().CallForAll<v1::ListRepositoriesResponse>(
      v1::ListRepositoriesRequest());
  if (options.format == Format::kJson) {
    std::cout << JsonText(list);
    return;
  }
  for (const v1::RepositoryEntry& entry : list.repositories()) {
    for (const v1::RepositoryEntry::Ref& ref : entry.refs()) {
      std::cout << Printable(absl::StrCat(entry.name(), "  ", RefText(ref.name()), "  ",
                                          Count(ref.source_count(), "source"), "  ", ref.commit()))
                << '\n';
    }
  }
}

void Retire(const Options& options, const std::string& repository,
            const std::optional<std::string>& ref) {
  Session session(options);
  const v1::RepositoryEntry entry = OwnRepository(session, repository);
  std::vector<std::string> refs;
  for (const v1::RepositoryEntry::Ref& known : entry.refs()) refs.push_back(RefText(known.name()));
  if (ref ? std::ranges::count(refs, RefText(*ref)) == 0 : refs.size() > 1) {
    throw BadInput(absl::StrCat("give --ref with one of the refs that ", repository,
                                " has sources under: ", absl::StrJoin(refs, ", ")));
  }
  v1::SubmitRequest request;
  request.set_request_id(NewRequestId());
  v1::Repository& retired = *request.add_repositories();
  retired.set_name(repository);
  retired.set_ref(ref.value_or(entry.refs(0).name()));
  retired.set_coverage(v1::COVERAGE_REF);
  const std::string id = session.connection().Call<v1::SubmitResponse>(request).submission().id();
  std::cout << SubmissionLine(session.Await(id, [](const v1::Member& /*member*/) {}));
}

}  // namespace census::client
