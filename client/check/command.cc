// census check: runs what census.toml names, and holds it against census.lock.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <ranges>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "client/check/changes.h"
#include "client/check/old_code.h"
#include "client/check/report.h"
#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/project/config.h"
#include "client/project/text_file.h"
#include "proto/support/phrases.h"
#include "proto/support/probes.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

constexpr int kShownLines = 5;

// Points the problem at the line where the present code parts from the other.
void Explain(const v1::Diff& diff, v1::Problem& problem) {
  *problem.mutable_diff() = diff;
  const bool is_source = diff.b().form() == v1::FORM_CLASS || diff.b().form() == v1::FORM_FUNCTION;
  const v1::Location& culprit = diff.difference().b().location();
  if (is_source && !culprit.path().empty()) *problem.mutable_location() = culprit;
}

class Checker {
 public:
  Checker(const Options& options, const CheckOptions& check, const fs::path& config_file,
          fs::path lock_file, Lock lock)
      : options_(options),
        update_(check.update),
        config_(ReadConfig(config_file)),
        lock_file_(std::move(lock_file)),
        lock_(std::move(lock)),
        old_code_(options, config_.root, check.base) {
    if (config_.implementations.empty()) {
      throw BadInput(
          config_file.string() +
          " names no implementation, so there is nothing to check. Try: census init . --name NAME");
    }
    const auto may_exist = [&](const Config::Entry& entry) {
      return fs::exists(config_.root / entry.declaration.path());
    };
    if (std::ranges::any_of(config_.implementations, may_exist)) {
      bundle_ = Collect(
          {.config = config_file, .tolerant = true, .overrides = options.selection.overrides});
    }
  }

  v1::CheckReport Run() {
    info_ = session_.connection().Call<v1::GetServerInfoResponse>(v1::GetServerInfoRequest());
    if (!update_ && lock_.battery != info_.battery()) {
      throw BadInput(absl::StrCat(lock_file_.string(), " is from the battery ", lock_.battery,
                                  ", and this Census has ", info_.battery(),
                                  ". On code that passed before, run: census check --update"));
    }
    for (const Config::Entry& entry : config_.implementations) CheckPin(entry);
    Observe();

    std::map<std::string, v1::CheckResult> results;
    std::map<std::string, Locked> unmatched = lock_.implementations;
    for (const auto& [name, _] : observed_) unmatched.erase(name);
    for (const auto& [name, now] : observed_)
      results[name] = Judge(now, Predecessor(now, unmatched));
    for (const auto& [name, locked] : unmatched) {
      if (update_) continue;
      results[name].set_name(name);
      AddProblem(v1::PROBLEM_KIND_DISAPPEARED,
                 "It has disappeared from its file, or from census.toml. If it has moved, change "
                 "its entry there.",
                 LocalPath(config_.root / locked.path), 0, results[name]);
    }
    v1::CheckReport report;
    report.set_caveat(kCaveat);
    report.set_passed(std::ranges::all_of(
        results, [](const auto& entry) { return entry.second.problems().empty(); }));
    for (auto& [_, result] : results) *report.add_results() = std::move(result);
    return report;
  }

  // Where the old lock still holds, its numbers stay, so that only real changes show in a review.
  Lock NewLock() const {
    Lock lock{.battery = info_.battery()};
    for (const auto& [name, now] : observed_) {
      Locked& locked = lock.implementations[name] = now.locked;
      const auto before = lock_.implementations.find(name);
      if (before == lock_.implementations.end() || lock_.battery != lock.battery) continue;
      for (auto& [probe, sketch] : locked.sketches) {
        const auto old = before->second.sketches.find(probe);
        if (old != before->second.sketches.end() && old->second.tolerance() == sketch.tolerance() &&
            !ChangeOf(old->second, sketch))
          sketch = old->second;
      }
    }
    return lock;
  }

 private:
  static bool IsFor(const Config::Entry& entry, const Locked& locked) {
    const v1::Declaration& declared = entry.declaration;
    return declared.symbol() == locked.symbol && declared.label() == locked.label &&
           (declared.path().empty() || declared.path() == locked.path);
  }

  // One that names the file wins.
  const Config::Entry& EntryFor(const Locked& locked) const {
    return *std::ranges::max_element(config_.implementations, {}, [&](const Config::Entry& entry) {
      return std::pair(IsFor(entry, locked), !entry.declaration.path().empty());
    });
  }

  void Observe() {
    std::vector<v1::Member> members;
    v1::Submission submission;
    if (!bundle_.repositories.empty()) {
      submission =
          session_.Examine(bundle_, [&](const v1::Member& member) { members.push_back(member); });
    }
    for (const v1::Member& member : members) {
      v1::GetMemberRequest request;
      request.set_id(member.id());
      auto details = session_.connection().Call<v1::GetMemberResponse>(request);
      *details.mutable_member() = member;
      // Another source may hold the same code elsewhere in its file.
      details.set_definition_line(member.sources(0).line());
      Observed now{.locked = LockedOf(member, details.sketches()), .details = std::move(details)};
      now.tolerance = EntryFor(now.locked).tolerance;
      observed_[now.locked.Name()] = now;
    }
    // What is missing and was never locked is a mistake in census.toml, not a change.
    for (const Config::Entry& entry : config_.implementations) {
      if (std::ranges::any_of(observed_,
                              [&](const auto& now) { return IsFor(entry, now.second.locked); }))
        continue;
      if (!update_ && std::ranges::any_of(lock_.implementations, [&](const auto& before) {
            return IsFor(entry, before.second);
          }))
        continue;
      if (!submission.unknown_names().empty()) RequireAllFound(submission);
      throw BadInput(absl::StrCat(entry.place, ": there is no file '", entry.declaration.path(),
                                  "' under ", config_.root.string()));
    }
  }

  // Its own entry, or else one that has lost its code and has its symbol or its behaviour.
  std::optional<Locked> Predecessor(const Observed& now,
                                    std::map<std::string, Locked>& unmatched) const {
    if (const auto own = lock_.implementations.find(now.locked.Name());
        own != lock_.implementations.end())
      return own->second;
    auto found = std::ranges::find_if(unmatched, [&](const auto& entry) {
      return Changes(entry.second, now).problems().empty();
    });
    if (found == unmatched.end())
      found = std::ranges::find_if(
          unmatched, [&](const auto& entry) { return entry.second.symbol == now.locked.symbol; });
    if (found == unmatched.end()) return std::nullopt;
    return std::move(unmatched.extract(found).mapped());
  }

  v1::CheckResult Judge(const Observed& now, const std::optional<Locked>& before) {
    const v1::Member& member = now.details.member();
    const bool ran = member.outcome() == v1::OUTCOME_COMPARED;
    v1::CheckResult result;
    if (!ran) {
      const v1::Failure& failure = member.failure();
      const bool has_line =
          failure.has_location() && fs::exists(config_.root / failure.location().path());
      AddProblem(v1::PROBLEM_KIND_NOT_COMPARED,
                 absl::StrCat(before ? "It no longer runs (" : "It can't be locked (",
                              Spoken(member.outcome()), "). ", Cause(failure)),
                 has_line ? failure.location().path() : now.locked.path,
                 has_line ? failure.location().line() : member.sources(0).line(), result);
    } else if (before) {
      result = Changes(*before, now);
    } else {
      AddProblem(v1::PROBLEM_KIND_NOT_LOCKED, "It is new to census.lock.", now.locked.path,
                 member.sources(0).line(), result);
    }
    if (absl::StrContains(member.failure().message(), "unexpected keyword argument")) {
      result.add_notes(absl::StrCat("If an argument was renamed, rename it at ",
                                    EntryFor(now.locked).place, " too."));
    }
    result.set_name(now.locked.Name());
    for (v1::Problem& problem : *result.mutable_problems()) {
      problem.mutable_location()->set_path(LocalPath(config_.root / problem.location().path()));
    }
    if (before && before->Name() != result.name())
      result.add_notes(absl::StrCat("It was locked as ", before->Name(), "."));
    if (!ran) return result;

    if (update_) {
      for (const v1::Problem& accepted : result.problems()) result.add_notes(accepted.message());
      result.clear_problems();
    } else if (before && !result.problems().empty() &&
               result.problems(0).kind() == v1::PROBLEM_KIND_OUTPUT_CHANGED) {
      ExplainChange(*before, now, result);
    }
    if (now.locked.sketches.contains(std::string(probes::kFloat32.name))) {
      result.add_notes(absl::StrCat(
          "Its float32 output is checked, which a new order of initialisation would change. ",
          member.no_family_reason()));
    }
    JudgePin(now, result);
    return result;
  }

  void ExplainChange(const Locked& before, const Observed& now, v1::CheckResult& result) {
    const std::optional<OldCode::Found> old =
        old_code_.DiffAgainst(session_, before, CandidateOf(now));
    if (!old)
      result.add_notes("To see the line where it changed, give the old code with --base REVISION.");
    if (!old || !old->diff.has_difference()) return;
    v1::Problem& problem = *result.mutable_problems(0);
    Explain(old->diff, problem);
    const std::string& text = old->diff.difference().b().location().text();
    if (text.empty() || text != old->diff.difference().a().location().text()) return;

    // The line is as it was, so what it reads has changed, as when the constructor sets a scale.
    std::vector<v1::Location> lines = NewLines(old->text, now);
    if (lines.empty())
      result.add_notes("Its definition has no new line, so look at what it uses or is given.");
    for (v1::Location& line : lines | std::views::take(kShownLines)) {
      line.set_path(LocalPath(config_.root / now.locked.path));
      result.add_notes(
          absl::StrCat("This line is new: ", Place(line.path(), line.line()), ": ", line.text()));
    }
    if (lines.size() == 1) *problem.mutable_location() = lines.front();
  }

  Candidate CandidateOf(const Observed& now) const {
    v1::Declaration declaration = EntryFor(now.locked).declaration;
    declaration.set_path(now.locked.path);
    return CandidateIn(bundle_, declaration);
  }

  bool IsReference(const std::string& name) const {
    return std::ranges::any_of(info_.references(), [&](const std::string& known) {
      return absl::EqualsIgnoreCase(known, name);
    });
  }

  static std::string PinOf(const Config::Entry& entry) {
    return std::string(absl::StripPrefix(entry.same_as, "reference:"));
  }

  void CheckPin(const Config::Entry& entry) const {
    const std::string pin = PinOf(entry);
    if (pin.empty() || IsReference(pin) || absl::StrContains(pin, ':') ||
        fs::is_regular_file(config_.root / pin))
      return;
    const std::vector<std::string_view> references(info_.references().begin(),
                                                   info_.references().end());
    throw BadInput(absl::StrCat(entry.place, ": same_as '", pin,
                                "' is no reference, FILE:SYMBOL or archive. Did you mean '",
                                Nearest(pin, references), "'?"));
  }

  void JudgePin(const Observed& now, v1::CheckResult& result) {
    const Config::Entry& entry = EntryFor(now.locked);
    const std::string pin = PinOf(entry);
    if (pin.empty() || absl::EqualsIgnoreCase(now.details.member().reference(), pin)) return;
    if (pin == now.locked.Name() || pin == now.locked.path)
      throw BadInput(entry.place + ": same_as names this entry itself");
    const auto twin = observed_.find(pin);
    const Candidate other =
        twin != observed_.end()
            ? CandidateOf(twin->second)
            : ParseCandidate(IsReference(pin) ? "reference:" + pin : (config_.root / pin).string(),
                             options_);
    const v1::Diff diff = RunDiff(session_, options_, other, CandidateOf(now));
    if (diff.verdict() == v1::VERDICT_SAME) return;
    AddProblem(v1::PROBLEM_KIND_NOT_SAME_AS,
               absl::StrCat("It is not the same as ", pin, ", which ", entry.place, " pins it to."),
               LocalPath(config_.root / now.locked.path), now.details.member().sources(0).line(),
               result);
    Explain(diff, *result.mutable_problems()->rbegin());
  }

  const Options& options_;
  const bool update_;
  const Config config_;
  const fs::path lock_file_;
  const Lock lock_;
  const OldCode old_code_;
  Bundle bundle_;
  Session session_{options_};
  v1::GetServerInfoResponse info_;
  std::map<std::string, Observed> observed_;
};

Lock LockToStartFrom(const fs::path& file, bool update) {
  if (!fs::exists(file)) {
    if (update) return {};
    throw BadInput(absl::StrCat("there is no ", file.string(),
                                " to check against. Write it with: census check --update"));
  }
  try {
    return ReadLock(file);
  } catch (const UnknownVersion&) {
    throw;
  } catch (const Error& error) {
    if (!update) throw;
    // As after a merge conflict.
    Warn(absl::StrCat(error.what(), ". It will be written anew"));
    return {};
  }
}

void Publish(const v1::CheckReport& report, const Options& options, const CheckOptions& check) {
  std::cout << CheckReportText(report, options.format) << std::flush;
  if (check.annotate) std::cerr << GithubAnnotations(report);
  for (const fs::path& file : {check.junit, check.summary}) {
    if (file.has_parent_path()) fs::create_directories(file.parent_path());
  }
  if (!check.junit.empty() && !(std::ofstream(check.junit) << JunitXml(report) << std::flush))
    throw BadInput("cannot write " + check.junit.string());
  if (!check.summary.empty() && !(std::ofstream(check.summary, std::ios::app)
                                  << CheckReportText(report, Format::kMarkdown) << std::flush)) {
    throw BadInput("cannot write " + check.summary.string());
  }
}

}  // namespace

bool Check(const Options& options, const CheckOptions& check) {
  const fs::path config_file =
      options.selection.config.empty() ? kConfigName : options.selection.config;
  if (!fs::exists(config_file)) {
    throw BadInput(absl::StrCat("there is no ", config_file.string(),
                                ", so there is nothing to check. Try: census init . --name NAME"));
  }
  const fs::path lock_file = fs::path(config_file).replace_extension(".lock");
  Checker checker(options, check, config_file, lock_file, LockToStartFrom(lock_file, check.update));
  const v1::CheckReport report = checker.Run();
  if (check.update && report.passed()) ReplaceFile(lock_file, LockText(checker.NewLock()));
  Publish(report, options, check);
  if (check.update)
    Warn(lock_file.string() +
         (report.passed() ? " is up to date"
                          : " is unchanged. Mend what failed, or take it out of census.toml"));
  return report.passed();
}

}  // namespace census::client
