// The handlers that wait for a worker.

#include <algorithm>
#include <map>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "proto/support/phrases.h"
#include "proto/support/sha256.h"
#include "proto/support/words.h"
#include "server/api/handlers.h"
#include "server/api/validation.h"
#include "server/core/catalogue.h"
#include "server/core/clusters.h"
#include "server/core/likeness.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/scheduler/scan_shares.h"

namespace census {
namespace {

constexpr int kMaxMatches = 1000;
// For the nearest ones. The largest go first.
constexpr int kMaxSearchedFamilies = 5000;

std::string AttachFile(std::string_view content, wire::AwaitedRequest& awaited) {
  std::string sha256 = Sha256().Add(content).Finish();
  (*awaited.mutable_contents())[sha256] = content;
  return sha256;
}

absl::StatusOr<wire::Candidate> ReferenceNamed(const std::string& name,
                                               wire::AwaitedRequest& awaited) {
  const auto reference = std::ranges::find_if(References(), [&](const Reference& known) {
    return absl::EqualsIgnoreCase(known.name, name);
  });
  if (reference == References().end())
    return absl::NotFoundError(absl::StrCat("there is no reference '", name, "'"));
  wire::Candidate candidate;
  v1::Repository& repository = *candidate.mutable_repository();
  repository.set_name("catalogue");
  v1::File& file = *repository.add_files();
  file.set_path("references.py");
  file.set_sha256(AttachFile(ReferenceSource(), awaited));
  v1::Declaration& declaration = *repository.add_declarations();
  declaration.set_path(file.path());
  declaration.set_symbol(reference->symbol);
  return candidate;
}

}  // namespace

wire::AwaitedRequest Handlers::NewAwaitedRequest(const google::protobuf::Duration& timeout,
                                                 const Caller& caller) const {
  wire::AwaitedRequest awaited;
  awaited.set_submitter(caller.name);
  *awaited.mutable_timeout() = timeout;
  const int64_t usual = absl::ToInt64Seconds(scheduler_.options().default_timeout);
  const bool is_unset = timeout.seconds() == 0 && timeout.nanos() == 0;
  // A reader must not keep a worker for an hour.
  if (is_unset || (caller.role < v1::ROLE_SUBMIT && timeout.seconds() > usual))
    awaited.mutable_timeout()->set_seconds(usual);
  return awaited;
}

absl::StatusOr<wire::Candidate> Handlers::Resolve(const v1::DiffSide& side,
                                                  wire::AwaitedRequest& awaited) {
  if (side.has_reference()) return ReferenceNamed(side.reference(), awaited);
  wire::Candidate candidate;
  if (side.has_record()) {
    *candidate.mutable_record() = side.record();
    return candidate;
  }
  if (side.has_repository()) {
    RETURN_IF_ERROR(store_.files().Require(awaited.submitter(), side.repository()));
    *candidate.mutable_repository() = side.repository();
    return candidate;
  }
  ASSIGN_OR_RETURN(const wire::Result result, store_.censuses().GetMember(side.member_id()));
  ASSIGN_OR_RETURN(*candidate.mutable_job(), store_.censuses().GetJob(side.member_id()));
  *candidate.mutable_arguments() = result.member().arguments();
  return candidate;
}

absl::Status Handlers::Handle(const v1::DiffRequest& request, v1::DiffResponse& response,
                              ApiCall& call) {
  if (request.a().has_repository() || request.b().has_repository() || request.a().has_record())
    RETURN_IF_ERROR(call.caller().Require(v1::ROLE_SUBMIT));
  RETURN_IF_ERROR(ValidateDiff(request));
  wire::AwaitedRequest awaited = NewAwaitedRequest(request.timeout(), call.caller());
  awaited.set_versions(request.versions() || request.a().has_record());
  awaited.set_tolerance(request.tolerance());
  ASSIGN_OR_RETURN(*awaited.mutable_a(), Resolve(request.a(), awaited));
  ASSIGN_OR_RETURN(*awaited.mutable_b(), Resolve(request.b(), awaited));
  ASSIGN_OR_RETURN(const wire::AwaitedAnswer answer,
                   scheduler_.Delegate(std::move(awaited), [&] { return call.Interruption(); }));
  *response.mutable_diff() = answer.diff();
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::MakeRecordRequest& request,
                              v1::MakeRecordResponse& response, ApiCall& call) {
  RETURN_IF_ERROR(ValidateMakeRecord(request));
  RETURN_IF_ERROR(store_.files().Require(call.caller().name, request.repository()));
  wire::AwaitedRequest awaited = NewAwaitedRequest(request.timeout(), call.caller());
  awaited.set_wants_record(true);
  *awaited.mutable_a()->mutable_repository() = request.repository();
  ASSIGN_OR_RETURN(const wire::AwaitedAnswer answer,
                   scheduler_.Delegate(std::move(awaited), [&] { return call.Interruption(); }));
  if (answer.recorded().has_record()) *response.mutable_record() = answer.recorded().record();
  *response.mutable_member() = answer.recorded().member();
  *response.mutable_unchecked() = answer.recorded().unchecked();
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::FindImplementationsRequest& request,
                              v1::FindImplementationsResponse& response, ApiCall& call) {
  v1::SubmitRequest alike;
  *alike.add_repositories() = request.repository();
  *alike.mutable_names() = request.names();
  *alike.mutable_aliases() = request.aliases();
  alike.set_all(request.all());
  RETURN_IF_ERROR(ValidateSubmit(alike));
  RETURN_IF_ERROR(store_.files().Require(call.caller().name, request.repository()));
  wire::AwaitedRequest awaited = NewAwaitedRequest({}, call.caller());
  *awaited.mutable_scan() = ShareOf(alike, 0, 1);
  awaited.mutable_scan()->set_without_evidence(true);
  ASSIGN_OR_RETURN(const wire::AwaitedAnswer answer,
                   scheduler_.Delegate(std::move(awaited), [&] { return call.Interruption(); }));
  *response.mutable_unknown_names() = answer.scanned().summary().unknown_names();
  *response.mutable_omissions() = answer.scanned().summary().omissions();
  for (const wire::Implementation& implementation : answer.scanned().implementations()) {
    v1::Found& found = *response.add_implementations();
    *found.mutable_declaration() = implementation.declaration();
    found.mutable_declaration()->set_path(implementation.path());
    found.mutable_declaration()->set_symbol(implementation.symbol());
    if (implementation.census() != implementation.symbol())
      found.mutable_declaration()->set_census(implementation.census());
    found.set_line(implementation.line());
    found.set_form(implementation.form());
    found.set_code_sha(implementation.code_sha());
    found.set_definition(implementation.definition());
    if (implementation.has_failure()) *found.mutable_failure() = implementation.failure();
    for (const v1::File& file : implementation.files()) found.add_paths(file.path());
  }
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::MatchRequest& request, v1::MatchResponse& response,
                              ApiCall& call) {
  RETURN_IF_ERROR(ValidateMatch(request));
  wire::AwaitedRequest awaited = NewAwaitedRequest(request.timeout(), call.caller());
  for (const std::string& content : request.contents()) AttachFile(content, awaited);
  v1::Repository stored;
  for (const v1::File& file : request.repository().files()) {
    if (!awaited.contents().contains(file.sha256())) *stored.add_files() = file;
  }
  RETURN_IF_ERROR(store_.files().Require(call.caller().name, stored));
  *awaited.mutable_a()->mutable_repository() = request.repository();
  ASSIGN_OR_RETURN(const wire::AwaitedAnswer answer,
                   scheduler_.Delegate(std::move(awaited), [&] { return call.Interruption(); }));
  *response.mutable_member() = answer.member();
  response.set_caveat(kCaveat);
  RETURN_IF_ERROR(FindMatches(response));
  const v1::Member& own = response.member();
  if (own.family().empty() ||
      std::ranges::count(response.matches(), own.family(), &v1::Member::family) > 0)
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<wire::Result> others,
                   store_.censuses().OneOfEachFamily(own.battery(), kMaxSearchedFamilies));
  for (v1::Likeness& near : Neighbours(answer.portrait(), others))
    *response.add_nearest() = std::move(near);
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::DecideCorrectionRequest& request,
                              v1::DecideCorrectionResponse& response, ApiCall& call) {
  RETURN_IF_ERROR(ValidateDecision(request));
  ASSIGN_OR_RETURN(const Corrections::Reruns reruns, store_.corrections().RerunsFor(request));
  for (const auto& [submitter, rerun] : reruns) RETURN_IF_ERROR(Rehearse(submitter, rerun, call));
  ASSIGN_OR_RETURN(*response.mutable_correction(),
                   store_.corrections().Decide(call.caller().name, request));
  for (const std::string& id : response.correction().decision().submission_ids())
    RETURN_IF_ERROR(scheduler_.Enqueue(id));
  return absl::OkStatus();
}

absl::Status Handlers::Rehearse(const std::string& submitter, const v1::SubmitRequest& rerun,
                                ApiCall& call) {
  wire::AwaitedRequest awaited = NewAwaitedRequest(rerun.timeout(), call.caller());
  // It is that submitter's code, and must not share a process with the administrator's.
  awaited.set_submitter(submitter);
  *awaited.mutable_a()->mutable_repository() = rerun.repositories(0);
  ASSIGN_OR_RETURN(const wire::AwaitedAnswer answer,
                   scheduler_.Delegate(std::move(awaited), [&] { return call.Interruption(); }));
  const v1::Member& member = answer.member();
  if (member.outcome() == v1::OUTCOME_COMPARED) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "nothing was changed, since with these arguments the member would not be compared (",
      Spoken(member.outcome()), member.has_failure() ? ": " + Cause(member.failure()) : "",
      "). The correction is still open: accept it with other arguments, or reject it"));
}

absl::Status Handlers::FindMatches(v1::MatchResponse& response) {
  const v1::Member& own = response.member();
  if (own.outcome() != v1::OUTCOME_COMPARED) return absl::OkStatus();
  std::vector<v1::ListMembersRequest> queries(1);
  queries.back().set_cluster(own.output().digest());
  if (!own.family().empty()) queries.emplace_back().set_family(own.family());

  std::map<std::string, v1::Member> matches;
  for (v1::ListMembersRequest& query : queries) {
    auto members = store_.censuses().ListMembers(query, "", kMaxMatches + 1);
    if (absl::IsNotFound(members.status())) continue;
    RETURN_IF_ERROR(members.status());
    for (v1::Member& member : *members) {
      const bool comparable = member.bucket() == own.bucket() &&
                              ProfileKey(member.profile()) == ProfileKey(own.profile());
      if (comparable || query.cluster().empty()) matches[member.id()].Swap(&member);
    }
  }
  response.set_truncated(matches.size() > kMaxMatches);
  for (auto& [_, member] : matches) {
    if (response.matches_size() < kMaxMatches) *response.add_matches() = std::move(member);
  }
  return absl::OkStatus();
}

}  // namespace census
