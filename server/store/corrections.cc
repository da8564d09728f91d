#include "server/store/corrections.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/message_differencer.h>

#include "server/store/membership.h"
#include "server/store/rerun.h"
#include "server/store/rows.h"
#include "server/store/submissions.h"

namespace census {
namespace {

using google::protobuf::util::MessageDifferencer;

// No correction has the number 0.
int64_t NumberOf(const std::string& id) {
  int64_t number = 0;
  return absl::SimpleAtoi(id, &number) ? number : 0;
}

void SaveCorrection(Transaction& sql, const v1::Correction& correction) {
  sql.Execute("UPDATE corrections SET member = ?, state = ?, correction = ? WHERE id = ?",
              correction.member_id(), correction.state(), correction, NumberOf(correction.id()));
}

bool SaysTheSame(const v1::Correction& a, const v1::Correction& b) {
  return a.census() == b.census() && a.text() == b.text() && a.reporter() == b.reporter() &&
         MessageDifferencer::Equals(a.proposal(), b.proposal());
}

void AttachMember(Transaction& sql, const std::string& member_id, v1::Correction& correction) {
  const std::string census = RequireMember(sql, member_id).member().census();
  if (!correction.census().empty() && correction.census() != census) {
    Abort(absl::InvalidArgumentError(absl::StrCat("the member ", member_id, " is in the census ",
                                                  census, ", not in ", correction.census())));
  }
  correction.set_census(census);
  correction.set_member_id(member_id);
}

Corrections::Reruns RerunsOf(Transaction& sql, const std::string& member_id,
                             const v1::Rerun& rerun) {
  if (RequireMember(sql, member_id).member().withdrawn()) {
    Abort(absl::FailedPreconditionError(absl::StrCat(
        "the member ", member_id, " has been withdrawn, and a rerun would bring it back")));
  }
  Corrections::Reruns reruns;
  for (Rows rows =
           sql.Query("SELECT job, source FROM sources WHERE member = ? AND present = 1", member_id);
       rows.Next();) {
    const auto source = rows.Parse<v1::Source>(1);
    reruns.emplace(source.submitter(),
                   RerunOf(rows.Parse<wire::Job>(0), source, rerun.arguments()));
  }
  if (reruns.empty()) {
    Abort(absl::FailedPreconditionError(absl::StrCat(
        "the member ", member_id, " has been superseded, so there is nothing to rerun")));
  }
  return reruns;
}

void Apply(Transaction& sql, const std::string& member_id, v1::Decision& decision) {
  if (member_id.empty())
    Abort(absl::InvalidArgumentError("the report names no member, so say which one to change"));
  const v1::Remedy& remedy = decision.remedy();
  if (remedy.has_withdrawal()) WithdrawMember(sql, member_id);
  if (remedy.has_paper_change()) ChangePaper(sql, member_id, remedy.paper_change());
  if (!remedy.has_rerun()) return;
  for (const auto& [submitter, rerun] : RerunsOf(sql, member_id, remedy.rerun()))
    decision.add_submission_ids(Submissions::Create(sql, submitter, rerun).id());
}

v1::Correction RequireCorrection(Transaction& sql, const std::string& id) {
  auto found =
      sql.Find<v1::Correction>("SELECT correction FROM corrections WHERE id = ?", NumberOf(id));
  if (!found) Abort(absl::NotFoundError(absl::StrCat("there is no correction '", id, "'")));
  return *std::move(found);
}

// Empty if the decision changes nothing.
v1::Remedy RemedyOf(const v1::DecideCorrectionRequest& request, const v1::Correction& correction) {
  if (request.state() != v1::CORRECTION_STATE_ACCEPTED) return {};
  return request.has_remedy() ? request.remedy() : correction.proposal();
}

}  // namespace

absl::StatusOr<v1::Correction> Corrections::Create(const std::string& submitter,
                                                   const v1::CreateCorrectionRequest& request) {
  return database_.WriteAlongside([&](Transaction& sql) {
    sql.Lock({"corrections"});
    const v1::Correction& given = request.correction();
    v1::Correction correction;
    if (!given.census().empty())
      correction.set_census(ResolveCensus(sql, given.census(), "").name());
    if (!given.member_id().empty()) AttachMember(sql, given.member_id(), correction);
    correction.set_submitter(submitter);
    correction.set_text(given.text());
    correction.set_reporter(given.reporter());
    if (given.proposal().kind_case() != v1::Remedy::KIND_NOT_SET)
      *correction.mutable_proposal() = given.proposal();

    if (auto earlier =
            sql.Find<v1::Correction>("SELECT correction FROM corrections "
                                     "WHERE submitter = ? AND request_id = ? AND request_id != ''",
                                     submitter, request.request_id())) {
      if (SaysTheSame(*earlier, correction)) return *std::move(earlier);
      Abort(absl::AlreadyExistsError(absl::StrCat("the request id '", request.request_id(),
                                                  "' was used for a different report")));
    }
    correction.set_state(v1::CORRECTION_STATE_OPEN);
    *correction.mutable_create_time() = Now();
    correction.set_id(absl::StrCat(
        sql.Integer("INSERT INTO corrections (request_id, submitter, member, state, correction) "
                    "VALUES (?, ?, '', 0, '') RETURNING id",
                    request.request_id(), submitter)));
    SaveCorrection(sql, correction);
    return correction;
  });
}

absl::StatusOr<Corrections::Reruns> Corrections::RerunsFor(
    const v1::DecideCorrectionRequest& request) {
  return database_.Read([&](Transaction& sql) {
    const v1::Correction correction = RequireCorrection(sql, request.id());
    const v1::Remedy remedy = RemedyOf(request, correction);
    const std::string& member_id =
        correction.member_id().empty() ? request.member_id() : correction.member_id();
    const bool reruns =
        correction.state() == v1::CORRECTION_STATE_OPEN && remedy.has_rerun() && !member_id.empty();
    return reruns ? RerunsOf(sql, member_id, remedy.rerun()) : Reruns();
  });
}

absl::StatusOr<v1::Correction> Corrections::Decide(const std::string& administrator,
                                                   const v1::DecideCorrectionRequest& request) {
  return database_.Write([&](Transaction& sql) {
    v1::Correction correction = RequireCorrection(sql, request.id());
    v1::Decision decision;
    decision.set_administrator(administrator);
    decision.set_reason(request.reason());
    const v1::Remedy remedy = RemedyOf(request, correction);
    const bool acts = remedy.kind_case() != v1::Remedy::KIND_NOT_SET;
    if (acts) *decision.mutable_remedy() = remedy;
    if (correction.state() != v1::CORRECTION_STATE_OPEN) {
      const v1::Decision& earlier = correction.decision();
      if (correction.state() == request.state() && earlier.reason() == decision.reason() &&
          MessageDifferencer::Equals(earlier.remedy(), decision.remedy())) {
        return correction;
      }
      Abort(absl::FailedPreconditionError(
          absl::StrCat("correction ", correction.id(),
                       " has been decided, and decisions are final. File another report")));
    }

    if (correction.member_id().empty() && !request.member_id().empty())
      AttachMember(sql, request.member_id(), correction);
    if (!request.member_id().empty() && request.member_id() != correction.member_id()) {
      Abort(absl::InvalidArgumentError(absl::StrCat(
          "correction ", correction.id(), " is about the member ", correction.member_id())));
    }
    if (acts) Apply(sql, correction.member_id(), decision);
    *decision.mutable_time() = Now();
    correction.set_state(request.state());
    *correction.mutable_decision() = std::move(decision);
    SaveCorrection(sql, correction);
    return correction;
  });
}

absl::StatusOr<std::vector<v1::Correction>> Corrections::List(
    const v1::ListCorrectionsRequest& query, const std::string& before_id, int limit) {
  return database_.Read([&](Transaction& sql) {
    std::vector<v1::Correction> corrections;
    for (Rows rows =
             sql.Query("SELECT correction FROM corrections WHERE id < ?1 "
                       "AND ?2 IN (0, state) AND ?3 IN ('', member) ORDER BY id DESC LIMIT ?4",
                       before_id.empty() ? INT64_MAX : NumberOf(before_id), query.state(),
                       query.member_id(), limit);
         rows.Next();) {
      corrections.push_back(rows.Parse<v1::Correction>(0));
    }
    return corrections;
  });
}

}  // namespace census
