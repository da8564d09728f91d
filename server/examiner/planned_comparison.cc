#include "server/examiner/planned_comparison.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "proto/support/phrases.h"
#include "proto/support/source_path.h"
#include "proto/support/words.h"
#include "server/core/alignment.h"
#include "server/core/arguments.h"
#include "server/core/coverage.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/core/versions.h"

namespace census {
namespace {

using enum Contrast::Kind;
using Probes = std::vector<v1::PlannedProbe>;

// Each takes hundreds of calls or constructions. A record has one for the initial state.
constexpr int kMostDistributions = 48;
// Far above what rounding comes to, also where it is magnified.
constexpr double kClearGap = 1e-5;

// Whether its fit came far enough to leave arguments that construct it.
bool HasArguments(const Side& side) {
  const v1::Member& member = side.examined.member;
  return side.record != nullptr || !member.has_failure() ||
         (member.failure().stage() == v1::STAGE_CALL && member.outcome() != v1::OUTCOME_TIMED_OUT);
}

std::optional<std::vector<v1::Finding>> FindingsOf(const Side& side) {
  const v1::Member& member = side.examined.member;
  if (member.outcome() != v1::OUTCOME_COMPARED) return std::nullopt;
  return std::vector(member.findings().begin(), member.findings().end());
}

// The hashes of its files that hold no code.
std::vector<std::string> SettingsOf(const wire::Implementation& implementation) {
  std::vector<std::string> hashes;
  for (const v1::File& file : implementation.files()) {
    if (!IsSourcePath(file.path())) hashes.push_back(file.sha256());
  }
  return hashes;
}

// In annotations, logging, messages or lines that only raise.
bool DifferInertly(const wire::Implementation& a, const wire::Implementation& b) {
  return !a.essence_sha().empty() && a.essence_sha() == b.essence_sha() &&
         a.code_sha() != b.code_sha() && a.evidence() == b.evidence() &&
         SettingsOf(a) == SettingsOf(b);
}

std::string Advice(v1::Outcome outcome, const v1::Failure& failure) {
  if (outcome == v1::OUTCOME_NEEDS_GPU) return "Use a server that has a GPU.";
  if (!failure.missing_package().empty())
    return "Give the workers that package, with --python-path.";
  return absl::StrCat(
      "Declare ",
      failure.suspects().empty() ? "its arguments" : absl::StrJoin(failure.suspects(), ", "),
      " in census.toml.");
}

void SetKnownStatements(const wire::Plan& other, wire::PlanRequest& request) {
  request.clear_known_statements();
  for (const wire::Statement& statement : other.statements())
    request.add_known_statements(statement.key());
}

void KeepFirstReadings(Testimony& testimony) {
  for (wire::Observed& observed : testimony.observed) {
    for (v1::Showing& showing : *observed.mutable_observation()->mutable_showings()) {
      if (showing.readings_size() > 1)
        showing.mutable_readings()->DeleteSubrange(1, showing.readings_size() - 1);
    }
  }
}

// Asks one side's children.
struct Witness {
  // Returns why there is no plan, if there is none.
  absl::StatusOr<std::optional<wire::Answer>> Plan(const v1::Arguments& arguments,
                                                   wire::PlanRequest plan) const {
    wire::RunRequest request;
    request.set_purpose(wire::PURPOSE_PLAN);
    *request.mutable_arguments() = arguments;
    *request.mutable_plan() = std::move(plan);
    ASSIGN_OR_RETURN(Transcript said, examiner.Explain(side.job, request, stop));
    testimony.findings = FindingsOf(side);
    for (const v1::SelfCheck& check : side.examined.member.self_checks()) {
      if (check.state() == v1::SELF_CHECK_STATE_COULD_NOT_RUN)
        testimony.not_checked[check.kind()] = check.reason();
    }
    testimony.plan = said.probing.plan();
    // A plan that only describes has launched none.
    if (testimony.plan.kernels().empty())
      *testimony.plan.mutable_kernels() = side.examined.member.kernels();
    if (said.probing.has_plan()) return std::nullopt;
    return said.answer;
  }

  // Its answers take the place of earlier ones for the same probes.
  absl::Status Observe(wire::ObserveRequest observe) const {
    wire::RunRequest request;
    request.set_purpose(wire::PURPOSE_OBSERVE);
    *request.mutable_arguments() = testimony.plan.base();
    *request.mutable_observe() = std::move(observe);
    if (request.observe().wanted().empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(Transcript said, examiner.Explain(side.job, request, stop));
    for (wire::Observed& observed : *said.probing.mutable_observed()) {
      const std::string& name = observed.observation().probe().name();
      const auto earlier = std::ranges::find_if(
          testimony.observed,
          [&](const wire::Observed& other) { return other.observation().probe().name() == name; });
      (earlier == testimony.observed.end() ? testimony.observed.emplace_back() : *earlier) =
          std::move(observed);
    }
    return absl::OkStatus();
  }

  const Side& side;
  Testimony& testimony;
  Examiner& examiner;
  const std::stop_token& stop;
};

class Comparer {
 public:
  Comparer(const Side& a, const Side& b, Hearing& hearing, Examiner& examiner,
           const std::stop_token& stop)
      : a_(a), b_(b), hearing_(hearing), examiner_(examiner), stop_(stop) {}

  absl::StatusOr<v1::Diff> Run() && {
    for (const Side* side : {&b_, &a_}) {
      const v1::Member& member = side->examined.member;
      if (member.outcome() != v1::OUTCOME_NEEDS_GPU) continue;
      const Side& other = side == &a_ ? b_ : a_;
      const std::string_view only = side == &a_ ? "Only B" : "Only A";
      AddNotRun(other.examined.member.has_failure() ? "Neither side" : only, member.outcome(),
                member.failure());
      return std::move(diff_);
    }
    ASSIGN_OR_RETURN(const bool has_plans, PlanBoth());
    if (!has_plans) return std::move(diff_);
    ChooseProbes(hearing_);
    if (!hearing_.related && !hearing_.shared.empty()) {
      ASSIGN_OR_RETURN(const std::optional<wire::Matching> matching, MatchingThatAgrees());
      hearing_.matching = matching.value_or(wire::MATCHING_BY_ORDER);
    }
    RETURN_IF_ERROR(ObserveAll(hearing_));
    if (hearing_.IsByName() && !hearing_.a_is_record && !hearing_.shared.empty())
      RETURN_IF_ERROR(ReconsiderWeights());
    AddObserved(hearing_, diff_);
    AddDescribed(hearing_, diff_);
    if (diff_.planned_probe_count() == 0 && diff_.discrepancies().empty())
      AddNotRun("Neither side", b_.examined.member.outcome(), b_.examined.member.failure());
    for (v1::Discrepancy& discrepancy : *diff_.mutable_discrepancies()) {
      if (discrepancy.aspect() == v1::ASPECT_OUTPUT) RETURN_IF_ERROR(Locate(discrepancy));
    }
    return std::move(diff_);
  }

 private:
  Witness Of(const Side& side, Hearing& hearing) const {
    return {.side = side,
            .testimony = &side == &a_ ? hearing.a : hearing.b,
            .examiner = examiner_,
            .stop = stop_};
  }

  // The same hearing with nothing observed.
  Hearing Afresh() {
    auto of_a = std::exchange(hearing_.a.observed, {});
    auto of_b = std::exchange(hearing_.b.observed, {});
    Hearing fresh = hearing_;
    hearing_.a.observed = std::move(of_a);
    hearing_.b.observed = std::move(of_b);
    return fresh;
  }

  void AddNotRun(std::string_view who, v1::Outcome outcome, const v1::Failure& failure) {
    if (hearing_.versions && a_.examined.member.outcome() == b_.examined.member.outcome() &&
        DifferInertly(a_.job.implementation(), b_.job.implementation())) {
      diff_.add_notes(absl::StrCat(
          who, " could be run (", Spoken(outcome),
          "), but only annotations, logging, messages or lines that raise have changed."));
      return;
    }
    v1::Discrepancy& unchecked =
        AddDiscrepancy(v1::ASPECT_UNCHECKED,
                       absl::StrCat(who, " could be run (", Spoken(outcome), "). ", Cause(failure),
                                    " ", Advice(outcome, failure)),
                       diff_);
    if (failure.has_location()) *unchecked.add_locations() = failure.location();
  }

  // The side that has arguments leads, and the other gets its base.
  absl::StatusOr<bool> PlanBoth() {
    // Kernels refuse more sizes than plain code does.
    const bool b_is_choosier = !hearing_.versions && HasKernels(b_) && !HasKernels(a_) &&
                               !b_.examined.member.has_failure();
    const bool a_leads = !b_is_choosier && HasArguments(a_) &&
                         (!a_.examined.member.has_failure() || b_.examined.member.has_failure());
    const Witness leader = Of(a_leads ? a_ : b_, hearing_);
    const Witness follower = Of(a_leads ? b_ : a_, hearing_);
    const v1::Member& first = leader.side.examined.member;
    wire::PlanRequest request;
    request.set_unrelated(!hearing_.related);
    request.set_computation_only(!hearing_.versions);
    std::optional<wire::Answer> refused;
    if (leader.side.record != nullptr) {
      leader.testimony = TestimonyOf(*leader.side.record);
    } else if (HasArguments(leader.side)) {
      if (hearing_.versions) {
        // So that the leader too can aim at what has changed.
        wire::PlanRequest description;
        description.set_keep_base(true);
        description.set_describe_only(true);
        RETURN_IF_ERROR(follower.Plan(first.arguments(), description).status());
        SetKnownStatements(follower.testimony.plan, request);
      }
      ASSIGN_OR_RETURN(refused, leader.Plan(first.arguments(), request));
    }
    if (refused || !HasArguments(leader.side)) {
      AddNotRun("Neither side", refused ? refused->outcome() : first.outcome(),
                refused ? refused->failure() : first.failure());
      return false;
    }
    request.set_keep_base(hearing_.related);
    request.set_describe_only(hearing_.a_is_record);
    if (hearing_.related) SetKnownStatements(leader.testimony.plan, request);
    ASSIGN_OR_RETURN(refused,
                     follower.Plan(hearing_.related ? leader.testimony.plan.base()
                                                    : follower.side.examined.member.arguments(),
                                   request));
    if (refused) AddOneSided(a_leads, *refused);
    if (!a_leads) {
      for (const auto& [now, before] : hearing_.a.plan.renamed())
        (*hearing_.b.plan.mutable_renamed())[before] = now;
    }
    return !refused;
  }

  void AddOneSided(bool in_b, const wire::Answer& answer) {
    if (answer.outcome() == v1::OUTCOME_MISSING_DEPENDENCY || !hearing_.related) {
      AddNotRun(in_b ? "Only A" : "Only B", answer.outcome(), answer.failure());
      return;
    }
    v1::Discrepancy& discrepancy =
        AddDiscrepancy(v1::ASPECT_OUTPUT,
                       absl::StrCat(in_b ? "It no longer runs (" : "The old code doesn't run (",
                                    Spoken(answer.outcome()), "). ", Cause(answer.failure())),
                       diff_);
    *discrepancy.mutable_difference()->mutable_mismatch() = discrepancy.message();
    if (in_b && answer.failure().has_location())
      *discrepancy.add_locations() = answer.failure().location();
  }

  // A goes first, since B loads its checkpoints.
  absl::Status Observe(Hearing& hearing, const Probes& probes, wire::ObserveRequest request,
                       const Probes& of_b_alone = {}) const {
    request.set_matching(hearing.matching);
    request.set_for_archive(hearing.with_archive);
    request.set_with_kernels(hearing.HasKernels());
    // A record's sums leave out what is noise, so B's must too.
    if (hearing.a_is_record) request.set_measure_noise(true);
    const auto ask = [&](const Side& side) {
      wire::ObserveRequest own = request;
      for (const auto& [before, now] : hearing.b.plan.renamed())
        (*own.mutable_renamed())[&side == &b_ ? before : now] = &side == &b_ ? now : before;
      for (const v1::PlannedProbe& probe : probes) {
        v1::Observation& wanted = *own.add_wanted();
        if (const wire::Observed* known = hearing.a.Find(probe.name()))
          wanted = known->observation();
        wanted.clear_showings();
        *wanted.mutable_probe() = probe;
      }
      for (const v1::PlannedProbe& probe : &side == &b_ ? of_b_alone : Probes())
        *own.add_wanted()->mutable_probe() = probe;
      return Of(side, hearing).Observe(std::move(own));
    };
    if (!hearing.a_is_record) RETURN_IF_ERROR(ask(a_));
    return ask(b_);
  }

  absl::Status ObserveAll(Hearing& hearing) const {
    RETURN_IF_ERROR(Observe(hearing, hearing.shared, {}, hearing.of_b_alone));
    Probes doubtful = DoubtfulProbes(hearing);
    if (doubtful.empty()) return absl::OkStatus();
    // A record's first probe has the checkpoint for the others.
    if (hearing.a_is_record && doubtful.front().name() != hearing.shared.front().name())
      doubtful.insert(doubtful.begin(), hearing.shared.front());
    wire::ObserveRequest closer;
    closer.set_measure_noise(true);
    // One difference that holds is enough, so the plainest few go first.
    for (size_t count = 2; !doubtful.empty(); count = doubtful.size()) {
      const Probes some(doubtful.begin(),
                        doubtful.begin() + std::min<ptrdiff_t>(std::ssize(doubtful),
                                                               static_cast<ptrdiff_t>(count)));
      const auto is_doubted = [&](v1::Aspect aspect) {
        return std::ranges::any_of(some, [&](const v1::PlannedProbe& probe) {
          return ContrastOn(hearing, probe, aspect).kind == kDiffer;
        });
      };
      // The second round repeats the first, and must not lose what that measured.
      if (is_doubted(v1::ASPECT_OUTPUT) || is_doubted(v1::ASPECT_TRAINING) ||
          is_doubted(v1::ASPECT_GRADIENT))
        closer.set_distributions(kMostDistributions);
      if (is_doubted(v1::ASPECT_INITIALISATION) && hearing.versions)
        closer.set_initialisations(hearing.a_is_record ? 1 : INT32_MAX);
      RETURN_IF_ERROR(Observe(hearing, some, closer));
      if (some.size() == doubtful.size() ||
          std::ranges::all_of(DoubtedAspects(hearing, doubtful), is_doubted))
        break;
    }
    return absl::OkStatus();
  }

  // Returns a hearing of the first probe alone.
  absl::StatusOr<Hearing> TryFirstProbe(wire::Matching matching,
                                        wire::ObserveRequest request = {}) {
    Hearing trial = Afresh();
    trial.matching = matching;
    RETURN_IF_ERROR(Observe(trial, {hearing_.shared.front()}, std::move(request)));
    return trial;
  }

  Contrast OutputsIn(const Hearing& trial) const {
    return ContrastOn(trial, hearing_.shared.front(), v1::ASPECT_OUTPUT);
  }

  // To find the roles of weights takes hundreds of backward passes. This takes one probe.
  absl::StatusOr<bool> DifferUnderAnyLayout() {
    wire::ObserveRequest request;
    // Equal weights leave a norm little but rounding to work on.
    request.set_measure_noise(true);
    ASSIGN_OR_RETURN(Hearing trial, TryFirstProbe(wire::MATCHING_UNIFORM, request));
    // They also make ties, which a further output, such as an index, may break either way.
    for (Testimony* testimony : {&trial.a, &trial.b}) KeepFirstReadings(*testimony);
    const Contrast contrast = OutputsIn(trial);
    return contrast.kind == kDiffer && contrast.gap > kClearGap;
  }

  // Returns canonical weights under which the first probe agrees, if there are any. Those by order
  // are the cheaper, and keep like sides alike where they differ, so that it shows where.
  absl::StatusOr<std::optional<wire::Matching>> MatchingThatAgrees() {
    ASSIGN_OR_RETURN(const Hearing by_order, TryFirstProbe(wire::MATCHING_BY_ORDER));
    if (OutputsIn(by_order).kind == kAgree) return by_order.matching;
    ASSIGN_OR_RETURN(const bool is_hopeless, DifferUnderAnyLayout());
    if (is_hopeless) return std::nullopt;
    ASSIGN_OR_RETURN(const Hearing by_function, TryFirstProbe(wire::MATCHING_BY_FUNCTION));
    if (OutputsIn(by_function).kind == kAgree) return by_function.matching;
    return std::nullopt;
  }

  // Where the state_dict doesn't load, or gives other outputs, canonical weights may yet show that
  // the computation is the same.
  absl::Status ReconsiderWeights() {
    const v1::PlannedProbe first = hearing_.shared.front();
    const wire::Observed* of_b = hearing_.b.Find(first.name());
    const std::string error = of_b != nullptr ? of_b->load_error() : "";
    const Contrast by_name = ContrastOn(hearing_, first, v1::ASPECT_OUTPUT);
    if (error.empty() &&
        (by_name.kind != kDiffer || by_name.gap == 0 || of_b->observation().checkpoint().empty()))
      return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::optional<wire::Matching> matching, MatchingThatAgrees());
    if (error.empty() && !matching) return absl::OkStatus();
    Hearing ordered = Afresh();
    ordered.matching = matching.value_or(wire::MATCHING_BY_ORDER);
    ordered.is_read_differently = error.empty();
    RETURN_IF_ERROR(ObserveAll(ordered));
    if (hearing_.versions) {
      v1::Discrepancy& discrepancy = AddDiscrepancy(
          v1::ASPECT_CHECKPOINT,
          error.empty() ? "The old state_dict loads, but its weights now play other roles: " +
                              by_name.what + "."
                        : "The old state_dict no longer loads: " + error,
          diff_);
      *discrepancy.mutable_probe() = first;
      if (const wire::Observed* of_a = hearing_.a.Find(first.name()))
        *discrepancy.mutable_calls_a() = of_a->calls();
      *discrepancy.mutable_calls_b() = of_b->calls();
      *discrepancy.mutable_checkpoint() = of_b->observation().checkpoint();
      discrepancy.set_largest_gap(by_name.gap);
      for (const wire::Statement* changed : Changed(hearing_.b.plan, hearing_.a.plan))
        AddOnce(changed->location(), *discrepancy.mutable_locations());
    } else if (!error.empty()) {
      diff_.add_notes("Their weights have other names or shapes.");
    }
    hearing_ = std::move(ordered);
    return absl::OkStatus();
  }

  // Traces the probe, for the operation on each side where the values part.
  absl::Status Locate(v1::Discrepancy& discrepancy) {
    if (hearing_.a_is_record || !discrepancy.has_probe() || discrepancy.by_distribution() ||
        !discrepancy.difference().mismatch().empty() || discrepancy.largest_gap() == 0 ||
        !CanBeAligned(a_, b_))
      return absl::OkStatus();
    Hearing traced = Afresh();
    wire::ObserveRequest request;
    request.set_trace(true);
    const std::string& name = discrepancy.probe().name();
    RETURN_IF_ERROR(Observe(traced, {discrepancy.probe()}, request));
    if (traced.a.Find(name) == nullptr || traced.b.Find(name) == nullptr) return absl::OkStatus();
    v1::Difference& difference = *discrepancy.mutable_difference();
    std::tie(*difference.mutable_a(), *difference.mutable_b()) =
        Align(traced.a.Find(name)->trace(), traced.b.Find(name)->trace(), hearing_.tolerance);
    // A changed line is the likelier culprit, unless the values part on one.
    const v1::Location& parted = difference.b().location();
    auto& locations = *discrepancy.mutable_locations();
    const auto same = std::ranges::find_if(locations, [&](const v1::Location& changed) {
      return changed.path() == parted.path() && changed.line() == parted.line();
    });
    if (same != locations.end()) {
      std::rotate(locations.pointer_begin(), locations.pointer_begin() + (same - locations.begin()),
                  locations.pointer_begin() + (same - locations.begin()) + 1);
    } else if (parted.line() > 0) {
      *locations.Add() = parted;
    }
    return absl::OkStatus();
  }

  const Side& a_;
  const Side& b_;
  Hearing& hearing_;
  Examiner& examiner_;
  const std::stop_token& stop_;
  v1::Diff diff_;
};

}  // namespace

absl::StatusOr<v1::Diff> ComparePlanned(const Side& a, const Side& b, Hearing& hearing,
                                        Examiner& examiner, const std::stop_token& stop) {
  return Comparer(a, b, hearing, examiner, stop).Run();
}

absl::StatusOr<wire::AwaitedAnswer::Recorded> MakeRecord(const Side& side, Examiner& examiner,
                                                         const std::stop_token& stop) {
  wire::AwaitedAnswer::Recorded recorded;
  const v1::Member& member = *recorded.mutable_member() = side.examined.member;
  if (!HasArguments(side)) return recorded;
  // It is compared with itself, and with nothing, so that all its statements count as changed.
  Hearing hearing{.with_archive = IsArchive(member.form())};
  const Witness witness{.side = side, .testimony = hearing.b, .examiner = examiner, .stop = stop};
  RETURN_IF_ERROR(witness.Plan(member.arguments(), {}).status());
  wire::ObserveRequest request;
  request.set_for_archive(hearing.with_archive);
  request.set_measure_noise(true);
  request.set_distributions(kMostDistributions);
  request.set_initialisations(1);
  for (const v1::PlannedProbe& probe : hearing.b.plan.probes()) {
    *request.add_wanted()->mutable_probe() = probe;
    hearing.shared.push_back(probe);
  }
  RETURN_IF_ERROR(witness.Observe(request));
  hearing.a.observed = hearing.b.observed;
  v1::Diff diff;
  AddObserved(hearing, diff);
  *recorded.mutable_unchecked() = diff.discrepancies();
  if (diff.planned_probe_count() == 0) return recorded;
  *recorded.mutable_record() = RecordOf(hearing.b);
  recorded.mutable_record()->set_code_sha(member.code_sha());
  *recorded.mutable_record()->mutable_fitted() = Passed(member.arguments());
  return recorded;
}

}  // namespace census
