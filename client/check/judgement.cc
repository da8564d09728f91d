#include "client/check/judgement.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "client/report/repro.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

v1::ProblemKind KindOf(v1::Aspect aspect, const v1::Diff& diff, const Subject& subject) {
  switch (aspect) {
    case v1::ASPECT_OUTPUT:
      return diff.planned_probe_count() == 0 && diff.b().has_failure()
                 ? v1::PROBLEM_KIND_NOT_COMPARED
                 : v1::PROBLEM_KIND_OUTPUT_CHANGED;
    case v1::ASPECT_INITIALISATION:
      return IsSourceForm(subject.found.form()) ? v1::PROBLEM_KIND_CHANGED
                                                : v1::PROBLEM_KIND_SAVED_WEIGHTS_CHANGED;
    case v1::ASPECT_DEFAULTS:
      return v1::PROBLEM_KIND_DEFAULT_CHANGED;
    case v1::ASPECT_FINDINGS:
      return v1::PROBLEM_KIND_NEW_FINDING;
    default:
      return v1::PROBLEM_KIND_CHANGED;
  }
}

bool AssignsOrAnnotates(std::string_view line, std::string_view name) {
  for (size_t at = line.find(name); at != std::string_view::npos; at = line.find(name, at + 1)) {
    const bool starts_word = at == 0 || line.find_last_of(" \t(,", at) == at - 1;
    if (starts_word &&
        absl::StripLeadingAsciiWhitespace(line.substr(at + name.size())).find_first_of(":=") == 0)
      return true;
  }
  return false;
}

v1::Location LineOf(const v1::Discrepancy& discrepancy, const Subject& subject) {
  // An archive's lines are its author's own.
  if (!IsSourceForm(subject.found.form()) || discrepancy.in_a()) return subject.location;
  if (!discrepancy.locations().empty() && !discrepancy.locations(0).path().empty())
    return discrepancy.locations(0);
  if (discrepancy.aspect() != v1::ASPECT_DEFAULTS) return subject.location;
  const std::string name = discrepancy.reading().substr(discrepancy.reading().rfind('.') + 1);
  v1::Location line = subject.location;
  for (const std::string_view text : absl::StrSplit(subject.found.definition(), '\n')) {
    if (AssignsOrAnnotates(text, name)) return line;
    line.set_line(line.line() + 1);
  }
  return subject.location;
}

std::string NoteOf(const std::string& lead, const v1::Problem& problem) {
  const bool has_aspect = problem.aspect() != v1::ASPECT_UNSPECIFIED;
  return absl::StrCat(lead, has_aspect ? " (" + Spoken(problem.aspect()) + "): " : ": ",
                      problem.message());
}

}  // namespace

std::vector<Subject> SubjectsOf(const v1::Found& found, const Config& config,
                                const Aspects& allowed) {
  const std::string& path = found.declaration().path();
  std::vector<Config::Entry> entries = config.EntriesFor(path, found.declaration().symbol());
  if (entries.empty()) {
    entries.emplace_back().declaration.set_path(path);
    entries.back().declaration.set_symbol(found.declaration().symbol());
  }
  std::map<v1::FindingKind, std::string> accepted;
  for (const Acceptance& one : config.accepted) {
    const std::string reason =
        ReasonToAccept(config.accepted, one.kind, config.root / path, found.declaration().symbol());
    if (!reason.empty()) accepted.emplace(one.kind, reason);
  }
  std::vector<Subject> subjects;
  for (Config::Entry& entry : entries) {
    entry.allowed.insert(allowed.begin(), allowed.end());
    entry.allowed.insert(config.allowed.begin(), config.allowed.end());
    subjects.push_back({.found = found, .entry = std::move(entry), .accepted = accepted});
    subjects.back().location.set_path(LocalPath(config.root / path));
    subjects.back().location.set_line(found.line());
  }
  return subjects;
}

v1::Problem& Judged::AddProblem(v1::ProblemKind kind, const std::string& message,
                                const v1::Location& location) {
  v1::Problem& problem = *result.add_problems();
  problem.set_kind(kind);
  problem.set_message(message);
  *problem.mutable_location() = location;
  return problem;
}

void Judged::AddUnchecked(const std::string& message, const Subject& subject) {
  AddProblem(v1::PROBLEM_KIND_CHANGED, message, subject.location).set_aspect(v1::ASPECT_UNCHECKED);
  if (subject.entry.allowed.contains(v1::ASPECT_UNCHECKED)) Excuse("Allowed");
}

void Judged::AddFailure(const std::string& lead, const v1::Failure& failure, const Subject& subject,
                        const Config& config) {
  v1::Location location = failure.location();
  const std::filesystem::path file = config.root / location.path();
  location.set_path(LocalPath(file));
  AddProblem(v1::PROBLEM_KIND_NOT_COMPARED, absl::StrCat(lead, " ", Cause(failure)),
             is_regular_file(file) ? location : subject.location);
}

void Judged::AddDiff(const v1::Diff& diff, const Candidate& a, const Candidate& b,
                     const Subject& subject) {
  v1::Diff brief = diff;
  brief.clear_discrepancies();
  for (const v1::Discrepancy& discrepancy : diff.discrepancies()) {
    if (const auto reason = subject.accepted.find(discrepancy.finding().kind());
        reason != subject.accepted.end()) {
      result.add_notes(absl::StrCat("Accepted (", reason->second, "): ", discrepancy.message()));
      continue;
    }
    v1::Problem& problem = AddProblem(KindOf(discrepancy.aspect(), diff, subject),
                                      discrepancy.message(), LineOf(discrepancy, subject));
    problem.set_aspect(discrepancy.aspect());
    *problem.mutable_discrepancy() = discrepancy;
    *problem.mutable_diff() = brief;
    if (discrepancy.has_difference())
      *problem.mutable_diff()->mutable_difference() = discrepancy.difference();
    if (!subject.entry.allowed.contains(discrepancy.aspect())) {
      Offer(ReproScript(diff, discrepancy, a, b,
                        {.versions = true, .tolerance = subject.entry.tolerance}));
    }
  }
  Excuse("Allowed", [&](const v1::Problem& problem) {
    return subject.entry.allowed.contains(problem.aspect());
  });
  result.mutable_notes()->Add(diff.notes().begin(), diff.notes().end());
}

void Judged::Offer(absl::StatusOr<std::string> other) {
  // As it was constructed.
  const bool is_unset = absl::IsUnknown(script.status());
  if (is_unset || (other.ok() && !script.ok())) script = std::move(other);
}

void Judged::Excuse(const std::string& lead, absl::FunctionRef<bool(const v1::Problem&)> chosen) {
  google::protobuf::RepeatedPtrField<v1::Problem> problems;
  problems.Swap(result.mutable_problems());
  for (v1::Problem& problem : problems) {
    if (chosen(problem)) {
      result.add_notes(NoteOf(lead, problem));
    } else {
      *result.add_problems() = std::move(problem);
    }
  }
}

void Judged::Excuse(const std::string& lead) {
  Excuse(lead, [](const v1::Problem&) { return true; });
}

v1::CheckReport ReportOf(const std::vector<Judged>& all) {
  v1::CheckReport report;
  report.set_caveat(kCaveat);
  report.set_passed(std::ranges::none_of(all, &Judged::Fails));
  for (const Judged& judged : all) *report.add_results() = judged.result;
  std::ranges::stable_sort(*report.mutable_results(), {}, &v1::CheckResult::name);
  return report;
}

}  // namespace census::client
