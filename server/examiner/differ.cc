#include "server/examiner/differ.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/core/alignment.h"
#include "server/core/arguments.h"
#include "server/core/examination.h"
#include "server/core/packing.h"
#include "server/core/probes.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/examiner/archive_sizes.h"
#include "server/examiner/planned_comparison.h"

namespace census {
namespace {

// What a relative gap must exceed, where a sum stands for an array's values.
constexpr double kPlannedTolerance = 1e-9;
constexpr ProbeOptions kByOrder = {.as_given = true, .by_order = true};

// Whether `own` has an argument of the same name for each of `wanted`.
bool HasNamesOf(const v1::Arguments& wanted, const v1::Arguments& own) {
  const auto has_all = [](const auto& names, const auto& among) {
    return std::ranges::all_of(names, [&](const v1::Argument& argument) {
      return std::ranges::count(among, argument.name(), &v1::Argument::name) > 0;
    });
  };
  return has_all(wanted.init(), own.init()) && has_all(wanted.call(), own.call());
}

bool TakesArgumentsOf(const v1::Member& a, const v1::Member& b) {
  return IsArchive(a.form()) == IsArchive(b.form()) &&
         HasNamesOf(Passed(a.arguments()), b.arguments());
}

// Whether the repository's settings stand in for a config.
bool HasSettings(const v1::Arguments& arguments) {
  return absl::StrContains(ArgumentsIdentity(arguments), "=Config(");
}

bool HasDeclaredArguments(const v1::Declaration& declaration) {
  return declaration.arguments().ByteSizeLong() > 0;
}

bool RefusesAName(const v1::Member& member) {
  return absl::StrContains(member.failure().message(), "unexpected keyword argument");
}

bool HaveOneFit(const Side& a, const Side& b) {
  const auto identity = [](const Side& side) {
    return ArgumentsIdentity(Passed(side.examined.member.arguments()));
  };
  return IsArchive(a.examined.member.form()) == IsArchive(b.examined.member.form()) &&
         identity(a) == identity(b);
}

bool AloneHasExamples(const Side& side, const Side& other) {
  return side.job.implementation().has_examples() && !other.job.implementation().has_examples();
}

bool BothRun(const Side& a, const Side& b) {
  return !a.examined.member.bucket().empty() && !b.examined.member.bucket().empty();
}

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

  absl::StatusOr<wire::AwaitedAnswer> Answer() {
    wire::AwaitedAnswer answer;
    if (awaited_.has_scan()) {
      ASSIGN_OR_RETURN(*answer.mutable_scanned(), Scan(awaited_.scan()));
      return answer;
    }
    ASSIGN_OR_RETURN(Side a, Take(awaited_.a()));
    if (awaited_.has_b()) {
      ASSIGN_OR_RETURN(Side b, TakeBeside(a));
      // A kernel often takes only some sizes and dtypes, where plain code takes any.
      const bool b_leads = HasKernels(b) || AloneHasExamples(b, a);
      if (b_leads && !awaited_.versions() && !awaited_.a().has_job()) {
        ASSIGN_OR_RETURN(a, WithArgumentsOf(b, std::move(a)));
      }
      ASSIGN_OR_RETURN(*answer.mutable_diff(),
                       awaited_.versions() ? CompareVersions(a, b) : Compare(a, b));
    } else if (awaited_.wants_record()) {
      ASSIGN_OR_RETURN(*answer.mutable_recorded(), MakeRecord(a, examiner_, stop_));
    } else {
      *answer.mutable_member() = std::move(a.examined.member);
      *answer.mutable_portrait() = std::move(a.portrait);
    }
    return answer;
  }

 private:
  double Tolerance(const Side& a, const Side& b) const {
    if (awaited_.tolerance() > 0) return awaited_.tolerance();
    // The planned probes then judge what is below that.
    return HasKernels(a) || HasKernels(b) ? kMostFloat32Error
                                          : ToleranceFor(a.examined, b.examined);
  }

  Hearing HearingFor(const Side& a, const Side& b) const {
    return {
        .tolerance = awaited_.tolerance() > 0
                         ? awaited_.tolerance()
                         : std::max(ToleranceFor(a.examined, b.examined), kPlannedTolerance),
        .versions = awaited_.versions(),
        .related = awaited_.versions() || HaveOneFit(a, b),
        .a_is_record = a.record != nullptr,
        .with_archive = IsArchive(a.examined.member.form()) || IsArchive(b.examined.member.form())};
  }

  absl::StatusOr<v1::Diff> CompareVersions(const Side& a, const Side& b) {
    Hearing hearing = HearingFor(a, b);
    ASSIGN_OR_RETURN(v1::Diff diff, ComparePlanned(a, b, hearing, examiner_, stop_));
    *diff.mutable_a() = a.examined.member;
    *diff.mutable_b() = b.examined.member;
    JudgeVersions(diff);
    return diff;
  }

  absl::Status MakeComparable(Side& a, Side& b) {
    if (!awaited_.b().has_job() && !AloneHasExamples(b, a)) RETURN_IF_ERROR(RefitLike(a, b));
    if (!awaited_.a().has_job()) RETURN_IF_ERROR(RefitLike(b, a));
    if (IsReference(awaited_.a())) RETURN_IF_ERROR(MaskLike(b, a));
    if (IsReference(awaited_.b())) RETURN_IF_ERROR(MaskLike(a, b));
    // A family has sizes and windows of its own, and a diff is about those that were given.
    for (Side* side : {&a, &b}) {
      if (side->examined.probing.has_other_arguments())
        RETURN_IF_ERROR(Reprobe(*side, {.as_given = true}));
    }
    return absl::OkStatus();
  }

  // First on the battery's probes, which need nothing in common but the inputs.
  absl::StatusOr<v1::Diff> Compare(Side& a, Side& b) {
    RETURN_IF_ERROR(MakeComparable(a, b));
    v1::Diff diff = JudgeSides(a, b);
    const std::pair by_function(a, b);
    if (!AgreeAtUnitScale(diff) && BothRun(a, b)) {
      // Weights by function have nothing in common once two functions differ at all, and so can't
      // tell by how much, or where.
      for (Side* side : {&a, &b}) RETURN_IF_ERROR(Reprobe(*side, kByOrder));
      ASSIGN_OR_RETURN(diff, JudgeAtOneSize(a, b));
    } else if (probes::Named(diff.difference().probe()).sizes == Probe::Sizes::kOther) {
      RETURN_IF_ERROR(MeasureByOrder(a, b, diff));
    }
    const bool agree_at_unit = AgreeAtUnitScale(diff);
    Hearing hearing = HearingFor(a, b);
    bool has_one_layout = false;
    if (agree_at_unit || (hearing.related && BothRun(a, b))) {
      ASSIGN_OR_RETURN(const v1::Diff planned, ComparePlanned(a, b, hearing, examiner_, stop_));
      has_one_layout = hearing.IsByName() && !hearing.shared.empty();
      const bool agree_by_name =
          has_one_layout &&
          ContrastOn(hearing, hearing.shared.front(), v1::ASPECT_OUTPUT).kind ==
              Contrast::Kind::kAgree &&
          std::ranges::count(planned.discrepancies(), v1::ASPECT_OUTPUT,
                             &v1::Discrepancy::aspect) == 0;
      if (agree_at_unit || has_one_layout)
        Amend(hearing, planned, !agree_at_unit && agree_by_name, diff);
    }
    JudgeLayouts(a.examined, b.examined, hearing.is_read_differently, Tolerance(a, b), diff);
    if (diff.verdict() == v1::VERDICT_DIFFERENT && !agree_at_unit) {
      ASSIGN_OR_RETURN(const bool is_explained,
                       TryVariants(by_function.first, by_function.second, has_one_layout, diff));
      if (!is_explained) RETURN_IF_ERROR(TryVariants(a, b, has_one_layout, diff).status());
    }
    if (!diff.differing_probes().empty()) RETURN_IF_ERROR(Locate(a, b, *diff.mutable_difference()));
    return diff;
  }

  // The probe at other sizes has colours of its own. If weights by order show the same difference,
  // takes its gaps and its lines from those.
  absl::Status MeasureByOrder(Side a, Side b, v1::Diff& diff) {
    for (Side* side : {&a, &b}) RETURN_IF_ERROR(Reprobe(*side, kByOrder));
    v1::Difference difference = JudgeSides(a, b).difference();
    if (difference.probe() != diff.difference().probe()) return absl::OkStatus();
    RETURN_IF_ERROR(Locate(a, b, difference));
    *diff.mutable_difference() = std::move(difference);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> TryVariants(const Side& a, const Side& b, bool has_one_layout,
                                   v1::Diff& diff) {
    ASSIGN_OR_RETURN(wire::Probing of_a, Explain(a, wire::PURPOSE_VARIANTS));
    ASSIGN_OR_RETURN(const wire::Probing of_b, Explain(b, wire::PURPOSE_VARIANTS));
    of_a.mutable_probes()->MergeFrom(a.examined.probing.probes());
    return Reconsider(of_a, of_b, has_one_layout, Tolerance(a, b), diff);
  }

  // Takes its probes again, in place of those that it has.
  absl::Status Reprobe(Side& side, ProbeOptions options) {
    side.probed = options;
    side.probed.with_layout = true;
    ASSIGN_OR_RETURN(wire::Probing again, Explain(side, wire::PURPOSE_PROBES));
    // Only a check finds this out.
    again.set_own_weights(side.examined.probing.own_weights());
    side.examined.probing = std::move(again);
    return absl::OkStatus();
  }

  // A reference says nothing of a mask that hides every position.
  v1::Diff JudgeSides(Side& a, Side& b) const {
    for (const auto& [given, side] : {std::pair(&awaited_.a(), &a), std::pair(&awaited_.b(), &b)}) {
      for (wire::ProbeResult& result : *side->examined.probing.mutable_probes()) {
        const Probe::Mask mask = probes::Named(result.name()).mask;
        if (IsReference(*given) &&
            (mask == Probe::Mask::kAllTrue || mask == Probe::Mask::kAllFalse))
          result.clear_output();
      }
    }
    return Judge(a.examined, b.examined, Tolerance(a, b));
  }

  // Source that differs from an archive is given the sizes that the archive was built with.
  absl::StatusOr<v1::Diff> JudgeAtOneSize(Side& a, Side& b) {
    v1::Diff diff = JudgeSides(a, b);
    const bool a_is_archive = IsArchive(a.examined.member.form());
    if (diff.verdict() != v1::VERDICT_DIFFERENT ||
        a_is_archive == IsArchive(b.examined.member.form()) ||
        (a_is_archive ? awaited_.b() : awaited_.a()).has_job())
      return diff;
    Side& source = a_is_archive ? b : a;
    const std::string_view label = a_is_archive ? "B" : "A";
    ASSIGN_OR_RETURN(const std::optional<v1::Arguments> sized,
                     SizesOfArchive(a_is_archive ? a : b, source, examiner_, stop_));
    if (sized) {
      ASSIGN_OR_RETURN(Side resized, Examine(Examination(source.job, Passed(*sized))));
      if (resized.examined.member.bucket() == source.examined.member.bucket()) {
        source = std::move(resized);
        RETURN_IF_ERROR(Reprobe(source, kByOrder));
        diff = JudgeSides(a, b);
        diff.add_notes(
            absl::StrCat(label, " was given the sizes that come nearest to the archive."));
      }
    }
    const auto& init = source.examined.member.arguments().init();
    if (diff.verdict() == v1::VERDICT_DIFFERENT &&
        std::ranges::count(init, v1::ORIGIN_DECLARED, &v1::Argument::origin) < init.size()) {
      diff.add_notes(absl::StrCat(
          "An archive doesn't record its constructor's arguments. If they were not those of ",
          label, " below, declare them in census.toml."));
    }
    return diff;
  }

  absl::StatusOr<wire::Scanned> Scan(const wire::ScanRequest& request) {
    ASSIGN_OR_RETURN(wire::Scanned scanned, examiner_.Scan(request, stop_));
    for (wire::Implementation& found : *scanned.mutable_implementations())
      RETURN_IF_ERROR(Unpack(found));
    return scanned;
  }

  absl::StatusOr<wire::Job> Find(const v1::Repository& repository, bool with_evidence) {
    wire::ScanRequest request;
    request.set_without_evidence(!with_evidence);
    *request.add_repositories() = repository;
    ASSIGN_OR_RETURN(const wire::Scanned scanned, Scan(request));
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

  absl::StatusOr<wire::Job> JobOf(const wire::Candidate& given, bool with_evidence = true) {
    ASSIGN_OR_RETURN(wire::Job job,
                     given.has_job() ? given.job() : Find(given.repository(), with_evidence));
    *job.mutable_timeout() = awaited_.timeout();
    if (!given.has_job()) job.mutable_source()->set_submitter(awaited_.submitter());
    return job;
  }

  absl::StatusOr<Side> Take(const wire::Candidate& given) {
    if (given.has_record()) return Side{.record = &given.record()};
    ASSIGN_OR_RETURN(wire::Job job, JobOf(given));
    return Examine(Examination(std::move(job),
                               given.has_job() ? std::optional(given.arguments()) : std::nullopt));
  }

  // One pair, one fit: B gets A's arguments, unless it has its own or doesn't run with those.
  absl::StatusOr<Side> TakeBeside(const Side& a) {
    const wire::Candidate& given = awaited_.b();
    const v1::Member& model = a.examined.member;
    if (!given.has_job() && a.record != nullptr) return TakeAfter(*a.record);
    if (given.has_job() || model.outcome() != v1::OUTCOME_COMPARED) return Take(given);
    if (awaited_.versions()) return TakeAfter(model);
    ASSIGN_OR_RETURN(Side own, Take(given));
    if (AloneHasExamples(own, a)) return own;
    return WithArgumentsOf(a, std::move(own));
  }

  // A later version needs no fit, unless its settings or the names of its arguments have changed.
  absl::StatusOr<Side> TakeAfter(const v1::Member& earlier) {
    const bool has_settings = HasSettings(earlier.arguments());
    ASSIGN_OR_RETURN(const wire::Job job, JobOf(awaited_.b(), /*with_evidence=*/has_settings));
    ASSIGN_OR_RETURN(Side b, Examine(Examination(job, Passed(earlier.arguments()))));
    const v1::Member& member = b.examined.member;
    if (member.has_failure() && has_settings) return Examine(Examination(job));
    // That job has no evidence for a fit.
    if (RefusesAName(member)) return Take(awaited_.b());
    return b;
  }

  // Declarations and settings may have changed since the record, and only a fit reads them.
  absl::StatusOr<Side> TakeAfter(const v1::Record& record) {
    const wire::Candidate& given = awaited_.b();
    if (HasDeclaredArguments(given.repository().declarations(0)) || HasSettings(record.fitted()))
      return Take(given);
    ASSIGN_OR_RETURN(wire::Job job, JobOf(given, /*with_evidence=*/false));
    ASSIGN_OR_RETURN(Side b, Examine(Examination(std::move(job), record.fitted())));
    const v1::Member& member = b.examined.member;
    if (member.has_failure() || !HasNamesOf(member.arguments(), record.base())) return Take(given);
    return b;
  }

  // Leaves `own` as it is if it has declared arguments, or doesn't run with the model's.
  absl::StatusOr<Side> WithArgumentsOf(const Side& model, Side own) {
    const v1::Member& wanted = model.examined.member;
    const bool is_declared = HasDeclaredArguments(own.job.implementation().declaration());
    if (is_declared || wanted.outcome() != v1::OUTCOME_COMPARED || HaveOneFit(model, own) ||
        !TakesArgumentsOf(wanted, own.examined.member))
      return own;
    ASSIGN_OR_RETURN(Side alike, Examine(Examination(own.job, Passed(wanted.arguments()))));
    return alike.examined.member.has_failure() ? own : alike;
  }

  absl::StatusOr<Side> Examine(Examination examination) {
    Side side{.job = examination.job()};
    // Versions and records are compared on planned probes, and need only the findings from here.
    if (awaited_.versions() || awaited_.wants_record()) side.probed = kByOrder;
    side.probed.with_layout = awaited_.has_b() && !awaited_.versions();
    while (!examination.IsDone()) {
      Examiner::Ran ran;
      if (const auto next = examination.Next();
          const auto* run = std::get_if<Examination::NeedRun>(&next)) {
        ASSIGN_OR_RETURN(ran, examiner_.Run(side.job, run->arguments, stop_, side.probed));
      } else {
        ASSIGN_OR_RETURN(ran.result, fit_(side.job));
      }
      examination.Record(std::move(ran.result));
      side.examined.probing = std::move(ran.probing);
      if (auto moved = examination.OnGpu(); moved && examiner_.gpu())
        return Examine(*std::move(moved));
    }
    wire::Result result = std::move(examination).Finish(examiner_.HelloFor(side.job).profile());
    side.examined.member = std::move(*result.mutable_member());
    side.portrait = std::move(*result.mutable_portrait());
    *side.examined.member.add_sources() = side.job.source();
    return side;
  }

  // Only a reference's file comes with a diff.
  bool IsReference(const wire::Candidate& given) const {
    const auto& files = given.repository().files();
    return files.size() == 1 && awaited_.contents().contains(files[0].sha256());
  }

  // A reference has no convention of its own: it reads a mask as `model` does.
  absl::Status MaskLike(const Side& model, Side& reference) {
    const auto& masks = model.examined.member.masks();
    if (!masks.empty() && !reference.examined.member.masks().empty() &&
        masks[0].polarity() > v1::MASK_POLARITY_TRUE_ALLOWS) {
      v1::Arguments arguments = Passed(reference.examined.member.arguments());
      v1::Argument& polarity = *arguments.add_init();
      polarity.set_name("_polarity");
      polarity.mutable_value()->set_python(absl::StrCat(masks[0].polarity()));
      ASSIGN_OR_RETURN(reference, Examine(Examination(reference.job, arguments)));
    }
    return absl::OkStatus();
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
      // One that the fit has moved into a range is tried without that.
      const v1::Value& value = argument.value();
      const bool is_packed = value.tuple().items_size() == 2 &&
                             value.tuple().items(0).has_python() &&
                             value.tuple().items(1).has_array();
      if (!value.has_array() && !is_packed) continue;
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
    request.set_as_given(side.probed.as_given);
    request.set_by_order(side.probed.by_order);
    request.set_with_layout(side.probed.with_layout);
    request.set_probe(probe);
    ASSIGN_OR_RETURN(Transcript said, examiner_.Explain(side.job, request, stop_));
    return std::move(said.probing);
  }

  absl::Status Locate(const Side& a, const Side& b, v1::Difference& difference) {
    // A side that refused has its place already.
    if (difference.has_a() || difference.has_b() || !CanBeAligned(a, b)) return absl::OkStatus();
    const auto trace = [&](const Side& side) {
      const auto& taken = side.examined.probing.probes();
      const bool took_it =
          std::ranges::count(taken, difference.probe(), &wire::ProbeResult::name) > 0;
      return Explain(side, wire::PURPOSE_TRACE, took_it ? difference.probe() : probes::kUnit.name);
    };
    ASSIGN_OR_RETURN(const wire::Probing traced_a, trace(a));
    ASSIGN_OR_RETURN(const wire::Probing traced_b, trace(b));
    std::tie(*difference.mutable_a(), *difference.mutable_b()) =
        Align(traced_a.trace(), traced_b.trace(), Tolerance(a, b));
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
  return Differ(awaited, examiner, fit, stop).Answer();
}

}  // namespace census
