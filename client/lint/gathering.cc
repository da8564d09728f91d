#include "client/lint/gathering.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <ranges>
#include <tuple>

#include <absl/strings/str_cat.h>

#include "client/project/candidate.h"
#include "client/project/source_files.h"
#include "client/report/member_report.h"
#include "client/report/repro.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// The distance of a line that is not below a definition.
constexpr int kElsewhere = std::numeric_limits<int>::max();

// In one implementation, the first of each pair follows from the second.
constexpr auto kImplied = std::to_array<std::pair<v1::FindingKind, v1::FindingKind>>({
    {v1::FINDING_KIND_DEPENDS_ON_BATCH_SIZE, v1::FINDING_KIND_MIXES_BATCH},
    {v1::FINDING_KIND_IGNORES_ARGUMENT, v1::FINDING_KIND_CONSTANT},
    {v1::FINDING_KIND_IGNORES_ARGUMENT, v1::FINDING_KIND_LEAKS_PADDING},
});

bool IsImplied(const v1::Finding& finding, const v1::Member& member) {
  return std::ranges::any_of(member.findings(), [&](const v1::Finding& other) {
    return (other.excuse().empty() || !finding.excuse().empty()) &&
           (other.argument().empty() || other.argument() == finding.argument()) &&
           std::ranges::count(kImplied, std::pair(finding.kind(), other.kind())) > 0;
  });
}

// One implementation, where the user has it.
class Linted {
 public:
  Linted(const v1::Member& member, const Bundle& bundle)
      : member_(member), bundle_(bundle), source_(member.sources(0)) {
    const auto repository =
        std::ranges::find(bundle.repositories, source_.repository(), &v1::Repository::name);
    root_ = bundle.roots.at(repository - bundle.repositories.begin());
    definition_.set_path(LocalPath(root_ / source_.path()));
    definition_.set_line(std::max(source_.line(), 1));
  }

  v1::LintFinding Describe(const v1::Finding& finding) const {
    v1::LintFinding found;
    found.set_name(Name());
    found.set_accepted(
        ReasonToAccept(bundle_.accepted, finding.kind(), root_ / source_.path(), source_.symbol()));
    v1::Finding& own = *found.mutable_finding() = finding;
    own.set_script(FindingScript(finding, root_));
    // Source has none if its self-checks crashed or ran out of time.
    if (own.script().empty() && own.excuse().empty() && IsSource(source_.path()))
      own.set_excuse("no script could confirm it");
    own.mutable_location()->set_path(LocalPath(root_ / finding.location().path()));
    if (!finding.has_location()) *own.mutable_location() = definition_;
    return found;
  }

  // The smaller, the likelier that the line is its own, and not that of a layer inside it.
  int DistanceTo(const v1::Location& line) const {
    const bool is_above = line.path() == definition_.path() && line.line() >= definition_.line();
    return is_above ? line.line() - definition_.line() : kElsewhere;
  }

  void AddGaps(v1::LintReport& report) const {
    auto gaps = NotChecked(member_);
    if (member_.has_failure())
      gaps[absl::StrCat(Spoken(member_.outcome()), ": ", Cause(member_.failure()))];
    if (member_.outcome() == v1::OUTCOME_FIXTURE_ONLY) gaps["it ran with no array argument"];
    for (const auto& [reason, kinds] : gaps) {
      v1::LintGap& gap = *report.add_gaps();
      gap.set_name(Name());
      *gap.mutable_location() = definition_;
      gap.mutable_kinds()->Add(kinds.begin(), kinds.end());
      gap.set_reason(reason);
    }
  }

 private:
  std::string Name() const { return absl::StrCat(definition_.path(), ":", source_.symbol()); }

  const v1::Member& member_;
  const Bundle& bundle_;
  const v1::Source& source_;
  fs::path root_;
  v1::Location definition_;
};

// The implementations that show one fault, nearest to its line first.
using Witnesses = std::map<std::pair<int, std::string>, v1::LintFinding>;

// To accept the implementation that has the line covers those that use it. An excuse covers none.
v1::LintFinding OneFindingOf(const Witnesses& witnesses) {
  const auto& [place, nearest] = *witnesses.begin();
  const bool covers_all = place.first != kElsewhere && !nearest.accepted().empty();
  const auto findings = std::views::values(witnesses);
  const auto counting = std::ranges::find_if(findings, Counts);
  v1::LintFinding chosen = covers_all || counting == findings.end() ? nearest : *counting;
  for (const v1::LintFinding& other : findings) {
    if (other.name() != chosen.name()) chosen.add_also_reaches(other.name());
  }
  return chosen;
}

}  // namespace

v1::LintReport Gather(const std::vector<v1::Member>& members, const Bundle& bundle) {
  v1::LintReport report;
  // By file, line, kind and argument.
  std::map<std::tuple<std::string, int, v1::FindingKind, std::string>, Witnesses> faults;
  for (const v1::Member& member : members) {
    const Linted linted(member, bundle);
    linted.AddGaps(report);
    for (const v1::Finding& finding : member.findings()) {
      if (IsImplied(finding, member)) continue;
      const v1::LintFinding found = linted.Describe(finding);
      const v1::Location& line = found.finding().location();
      faults[{line.path(), line.line(), finding.kind(),
              finding.has_location() ? "" : finding.argument()}]
          .emplace(std::pair(linted.DistanceTo(line), found.name()), found);
    }
  }
  for (const auto& [_, witnesses] : faults) *report.add_findings() = OneFindingOf(witnesses);
  std::ranges::sort(*report.mutable_gaps(), {}, [](const v1::LintGap& gap) {
    return std::tuple(gap.location().path(), gap.location().line(), gap.reason());
  });
  report.set_implementation_count(static_cast<int>(members.size()));
  report.set_passed(std::ranges::none_of(report.findings(), Counts));
  return report;
}

bool Counts(const v1::LintFinding& found) {
  return found.accepted().empty() && found.finding().excuse().empty();
}

}  // namespace census::client
