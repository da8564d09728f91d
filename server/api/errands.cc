// The handlers that wait for a worker: Diff and Match.

#include <algorithm>
#include <map>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "server/api/handlers.h"
#include "server/api/validation.h"
#include "server/core/catalogue.h"
#include "server/core/clusters.h"
#include "server/core/result.h"
#include "server/core/sha256.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr int kMaxMatches = 1000;

std::string Lend(std::string_view content, Errand& errand) {
  return errand.contents.emplace(Sha256().Add(content).Finish(), content).first->first;
}

absl::StatusOr<Candidate> ReferenceNamed(const std::string& name, Errand& errand) {
  const auto reference = std::ranges::find_if(References(), [&](const Reference& known) {
    return absl::EqualsIgnoreCase(known.name, name);
  });
  if (reference == References().end())
    return absl::NotFoundError(absl::StrCat("there is no reference '", name, "'"));
  Candidate candidate;
  candidate.repository.set_name("catalogue");
  v1::File& file = *candidate.repository.add_files();
  file.set_path("references.py");
  file.set_sha256(Lend(ReferenceSource(), errand));
  v1::Declaration& declaration = *candidate.repository.add_declarations();
  declaration.set_path(file.path());
  declaration.set_symbol(reference->symbol);
  return candidate;
}

// Returns what `work` gives on a worker.
template <typename Value, typename Work>
absl::StatusOr<Value> Await(Scheduler& scheduler, Work work, Call& call) {
  const auto value = std::make_shared<Value>();
  RETURN_IF_ERROR(scheduler.RunErrand(
      [value, work = std::move(work)](Examiner& examiner,
                                      const std::stop_token& stop) -> absl::Status {
        ASSIGN_OR_RETURN(*value, work(examiner, stop));
        return absl::OkStatus();
      },
      [&] { return call.Interruption(); }));
  return std::move(*value);
}

}  // namespace

absl::Status Handlers::CheckUploaded(const v1::Repository& repository,
                                     const Examiner::Contents& given) {
  for (const v1::File& file : repository.files()) {
    if (!given.contains(file.sha256())) RETURN_IF_ERROR(store_.files().Require(file));
  }
  return absl::OkStatus();
}

Errand Handlers::NewErrand(const google::protobuf::Duration& timeout, const Caller& caller) const {
  Errand errand{.timeout = timeout, .submitter = caller.name};
  const int64_t usual = absl::ToInt64Seconds(scheduler_.options().default_timeout);
  const bool is_unset = timeout.seconds() == 0 && timeout.nanos() == 0;
  // A reader must not keep a worker for an hour.
  if (is_unset || (caller.role < v1::ROLE_SUBMIT && timeout.seconds() > usual))
    errand.timeout.set_seconds(usual);
  return errand;
}

absl::StatusOr<Candidate> Handlers::Resolve(const v1::DiffSide& side, Errand& errand) {
  if (side.has_reference()) return ReferenceNamed(side.reference(), errand);
  if (side.has_repository()) {
    RETURN_IF_ERROR(CheckUploaded(side.repository()));
    return Candidate{.repository = side.repository()};
  }
  ASSIGN_OR_RETURN(const wire::Result result, store_.censuses().GetMember(side.member_id()));
  ASSIGN_OR_RETURN(wire::Job job, store_.censuses().GetJob(side.member_id()));
  return Candidate{.job = std::move(job), .arguments = result.member().arguments()};
}

absl::Status Handlers::Handle(const v1::DiffRequest& request, v1::DiffResponse& response,
                              Call& call) {
  if (request.a().has_repository() || request.b().has_repository())
    RETURN_IF_ERROR(call.caller().Require(v1::ROLE_SUBMIT));
  RETURN_IF_ERROR(ValidateDiff(request));
  Errand errand = NewErrand(request.timeout(), call.caller());
  ASSIGN_OR_RETURN(Candidate a, Resolve(request.a(), errand));
  ASSIGN_OR_RETURN(Candidate b, Resolve(request.b(), errand));
  auto work = [errand = std::move(errand), a = std::move(a), b = std::move(b)](
                  Examiner& examiner, const std::stop_token& stop) {
    return RunDiff(examiner, errand, a, b, stop);
  };
  ASSIGN_OR_RETURN(*response.mutable_diff(), Await<v1::Diff>(scheduler_, std::move(work), call));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::MatchRequest& request, v1::MatchResponse& response,
                              Call& call) {
  RETURN_IF_ERROR(ValidateMatch(request));
  Errand errand = NewErrand(request.timeout(), call.caller());
  for (const std::string& content : request.contents()) Lend(content, errand);
  RETURN_IF_ERROR(CheckUploaded(request.repository(), errand.contents));
  auto work = [errand = std::move(errand),
               candidate = Candidate{.repository = request.repository()}](
                  Examiner& examiner, const std::stop_token& stop) {
    return RunAlone(examiner, errand, candidate, stop);
  };
  ASSIGN_OR_RETURN(*response.mutable_member(),
                   Await<v1::Member>(scheduler_, std::move(work), call));
  response.set_caveat(kCaveat);
  return FindMatches(response);
}

absl::Status Handlers::FindMatches(v1::MatchResponse& response) {
  const v1::Member& own = response.member();
  if (own.outcome() != v1::OUTCOME_COMPARED) return absl::OkStatus();
  std::vector<v1::ListMembersRequest> queries(1);
  queries.back().set_cluster(own.output().digest());
  if (!own.family().empty()) queries.emplace_back().set_family(own.family());

  std::map<std::string, v1::Member> matches;
  for (v1::ListMembersRequest& query : queries) {
    query.set_battery(own.battery());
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
