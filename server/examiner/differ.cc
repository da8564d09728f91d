#include "server/examiner/differ.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/probes.h"
#include "server/core/alignment.h"
#include "server/core/arguments.h"
#include "server/core/examination.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/core/verdict.h"

namespace census {
namespace {

struct Side {
  wire::Job job;
  Examined examined;
};

class Differ {
 public:
  Differ(const wire::AwaitedRequest& awaited, Examiner& examiner, CachedFit fit,
         std::stop_token stop)
      : awaited_(awaited), examiner_(examiner), fit_(fit), stop_(std::move(stop)) {
    examiner_.SetAttachedFiles({awaited.contents().begin(), awaited.contents().end()});
  }
  Differ(const Differ&) = delete;
  Differ& operator=(const Differ&) = delete;
  ~Differ() { examiner_.SetAttachedFiles({}); }

  absl::StatusOr<v1::Member> Run(const wire::Candidate& given) {
    ASSIGN_OR_RETURN(Side side, Take(given));
    return std::move(side.examined.member);
  }

  absl::StatusOr<v1::Diff> Run(const wire::Candidate& given_a, const wire::Candidate& given_b) {
    ASSIGN_OR_RETURN(Side a, Take(given_a));
    ASSIGN_OR_RETURN(Side b, Take(given_b));
    if (!given_b.has_job()) RETURN_IF_ERROR(RefitLike(a, b));
    if (!given_a.has_job()) RETURN_IF_ERROR(RefitLike(b, a));

    v1::Diff diff = Judge(a.examined, b.examined);
    if (diff.verdict() == v1::VERDICT_DIFFERENT) {
      ASSIGN_OR_RETURN(const wire::Probing variants_a, Explain(a, wire::PURPOSE_VARIANTS));
      ASSIGN_OR_RETURN(const wire::Probing variants_b, Explain(b, wire::PURPOSE_VARIANTS));
      Reconsider(a.examined, b.examined, variants_a, variants_b, diff);
    }
    if (diff.has_difference()) RETURN_IF_ERROR(Locate(a, b, *diff.mutable_difference()));
    return diff;
  }

 private:
  absl::StatusOr<wire::Job> Find(const v1::Repository& repository) {
    wire::ScanRequest request;
    *request.add_repositories() = repository;
    ASSIGN_OR_RETURN(const wire::Scanned scanned, examiner_.Scan(request, stop_));
    if (!scanned.implementations().empty()) return JobFor(scanned.implementations(0), repository);

    const v1::Declaration& wanted = repository.declarations(0);
    std::string message =
        absl::StrCat(wanted.path(), " defines no class or function named '", wanted.symbol(), "'.");
    for (const v1::UnknownName& unknown : scanned.summary().unknown_names()) {
      if (!unknown.suggestions().empty())
        absl::StrAppend(&message, " Did you mean ", absl::StrJoin(unknown.suggestions(), ", "),
                        "?");
    }
    return absl::NotFoundError(message);
  }

  absl::StatusOr<Side> Take(const wire::Candidate& given) {
    ASSIGN_OR_RETURN(wire::Job job, given.has_job() ? given.job() : Find(given.repository()));
    *job.mutable_timeout() = awaited_.timeout();
    if (awaited_.on_cpu()) job.set_device(v1::DEVICE_CPU);
    if (given.has_job()) return Examine(Examination(std::move(job), given.arguments()));
    job.mutable_source()->set_submitter(awaited_.submitter());
    return Examine(Examination(std::move(job)));
  }

  absl::StatusOr<Side> Examine(Examination examination) {
    Side side{.job = examination.job()};
    while (!examination.IsDone()) {
      Examiner::Ran ran;
      if (const auto next = examination.Next();
          const auto* run = std::get_if<Examination::NeedRun>(&next)) {
        ASSIGN_OR_RETURN(ran, examiner_.Run(side.job, run->arguments, stop_));
      } else {
        ASSIGN_OR_RETURN(ran.result, fit_(side.job));
      }
      examination.Record(std::move(ran.result));
      side.examined.probing = std::move(ran.probing);
    }
    side.examined.member =
        std::move(examination).Finish(examiner_.HelloFor(side.job.device()).profile()).member();
    *side.examined.member.add_sources() = side.job.source();
    return side;
  }

  // If `side` runs in another bucket than `model`, tries it on the model's arrays.
  absl::Status RefitLike(const Side& model, Side& side) {
    const v1::Member& wanted = model.examined.member;
    const v1::Member& own = side.examined.member;
    if (wanted.bucket().empty() || own.bucket().empty() || wanted.bucket() == own.bucket())
      return absl::OkStatus();
    const std::vector<v1::Array> arrays = CallArrays(wanted.arguments());
    wire::Job job = side.job;
    v1::Arguments& declared =
        *job.mutable_implementation()->mutable_declaration()->mutable_arguments();
    if (!CallArrays(declared).empty() || arrays.size() != CallArrays(own.arguments()).size())
      return absl::OkStatus();
    for (auto array = arrays.begin(); const v1::Argument& argument : own.arguments().call()) {
      if (!argument.value().has_array()) continue;
      v1::Argument& shaped = *declared.add_call();
      shaped.set_name(argument.name());
      *shaped.mutable_value()->mutable_array() = *array++;
    }
    ASSIGN_OR_RETURN(Side refitted, Examine(Examination(std::move(job))));
    if (refitted.examined.member.bucket() == wanted.bucket()) side = std::move(refitted);
    return absl::OkStatus();
  }

  absl::StatusOr<wire::Probing> Explain(const Side& side, wire::Purpose purpose,
                                        std::string_view probe = "") {
    wire::RunRequest request;
    *request.mutable_arguments() = side.examined.member.arguments();
    request.set_purpose(purpose);
    request.set_probe(probe);
    return examiner_.Explain(side.job, request, stop_);
  }

  absl::Status Locate(const Side& a, const Side& b, v1::Difference& difference) {
    // A side that refused has its place already.
    if (difference.has_a() || difference.has_b()) return absl::OkStatus();
    const auto trace = [&](const Side& side) {
      const auto& taken = side.examined.probing.probes();
      const bool took_it =
          std::ranges::count(taken, difference.probe(), &wire::ProbeResult::name) > 0;
      return Explain(side, wire::PURPOSE_TRACE, took_it ? difference.probe() : probes::kUnit.name);
    };
    ASSIGN_OR_RETURN(const wire::Probing traced_a, trace(a));
    ASSIGN_OR_RETURN(const wire::Probing traced_b, trace(b));
    std::tie(*difference.mutable_a(), *difference.mutable_b()) =
        Align(traced_a.trace(), traced_b.trace(), ToleranceFor(a.examined, b.examined));
    return absl::OkStatus();
  }

  const wire::AwaitedRequest& awaited_;
  Examiner& examiner_;
  CachedFit fit_;
  std::stop_token stop_;
};

}  // namespace

absl::StatusOr<wire::AwaitedAnswer> AnswerAwaited(const wire::AwaitedRequest& awaited,
                                                  Examiner& examiner, CachedFit fit,
                                                  const std::stop_token& stop) {
  Differ differ(awaited, examiner, fit, stop);
  wire::AwaitedAnswer answer;
  if (awaited.has_b()) {
    ASSIGN_OR_RETURN(*answer.mutable_diff(), differ.Run(awaited.a(), awaited.b()));
  } else {
    ASSIGN_OR_RETURN(*answer.mutable_member(), differ.Run(awaited.a()));
  }
  return answer;
}

}  // namespace census
