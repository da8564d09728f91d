#include "client/check/attribution.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "proto/support/words.h"

namespace census::client {
namespace {

using Line = std::pair<std::string, int>;

bool IsUnchecked(const v1::Problem& problem) { return problem.aspect() == v1::ASPECT_UNCHECKED; }

bool Defines(const Change& change, const Edit& edit) {
  return edit.name == change.subject.entry.declaration.symbol() &&
         edit.path == change.subject.location.path();
}

bool IsNamedIn(const Accepted& accepted, const std::string& path, const std::string& symbol) {
  return accepted.contains(symbol) || accepted.contains(path) ||
         accepted.contains(absl::StrCat(path, ":", symbol));
}

bool IsNamed(const Change& change, const Accepted& accepted) {
  const v1::Declaration& now = change.subject.entry.declaration;
  return IsNamedIn(accepted, now.path(), now.symbol()) ||
         accepted.contains(change.judged.result.name()) ||
         IsNamedIn(accepted, change.subject.location.path(), now.symbol()) ||
         (change.before && IsNamedIn(accepted, change.before->declaration().path(),
                                     change.before->declaration().symbol()));
}

// What the comparisons have run, taken together.
class Coverage {
 public:
  explicit Coverage(const std::vector<Change>& changes) {
    for (const Change& change : changes) {
      if (change.diff.planned_probe_count() == 0) continue;
      Add(change);
      if (change.before) AddOldLines(*change.before, change.diff);
    }
  }

  const std::set<Edit>& edits() const { return edits_; }

  bool MakesUpFor(const Change& change, const v1::Discrepancy& unchecked) const {
    // The user asked for that very probe.
    if (unchecked.probe().declared()) return false;
    const auto is_run = [&](const v1::Location& line) {
      return (unchecked.in_a() ? old_lines_ : lines_).contains({line.path(), line.line()});
    };
    const auto is_covered = [&](const Edit& edit) { return edits_.contains(edit); };
    return (!change.edits.empty() && std::ranges::all_of(change.edits, is_covered)) ||
           (change.diff.planned_probe_count() > 0 && !unchecked.locations().empty() &&
            std::ranges::all_of(unchecked.locations(), is_run));
  }

 private:
  void Add(const Change& change) {
    std::set<Line> run;
    for (const v1::Location& line : change.diff.changed_lines())
      run.emplace(line.path(), line.line());
    bool is_complete = true;
    for (const v1::Discrepancy& unchecked : change.diff.discrepancies()) {
      if (unchecked.aspect() != v1::ASPECT_UNCHECKED) continue;
      is_complete = false;
      const auto erase = [&](const v1::Location& line) {
        return run.erase({line.path(), line.line()}) > 0;
      };
      // If it is about anything but changed lines, there is no telling which of those ran.
      if (!unchecked.in_a() &&
          (unchecked.locations().empty() || !std::ranges::all_of(unchecked.locations(), erase)))
        return;
    }
    lines_.insert(run.begin(), run.end());
    if (!is_complete) return;
    for (const Edit& edit : change.edits) {
      const auto line = run.lower_bound({edit.path, edit.first_line});
      if (Defines(change, edit) || (line != run.end() && *line <= Line(edit.path, edit.last_line)))
        edits_.insert(edit);
    }
  }

  // A comparison lists every deleted line that it didn't run.
  void AddOldLines(const v1::Found& before, const v1::Diff& diff) {
    std::set<Line> run;
    for (int offset = 0; offset < std::ranges::count(before.definition(), '\n'); ++offset)
      run.emplace(before.declaration().path(), before.line() + offset);
    for (const v1::Discrepancy& unchecked : diff.discrepancies()) {
      if (unchecked.aspect() != v1::ASPECT_UNCHECKED || !unchecked.in_a()) continue;
      for (const v1::Location& line : unchecked.locations()) run.erase({line.path(), line.line()});
    }
    old_lines_.merge(run);
  }

  std::set<Line> lines_;
  std::set<Line> old_lines_;
  // Those of which every changed line ran in one comparison.
  std::set<Edit> edits_;
};

// An edited implementation that passes is not why another fails, unless nothing else can be.
void DropHarmlessEdits(std::vector<Change>& changes) {
  std::set<Edit> harmless;
  std::set<Edit> harmful;
  for (const Change& change : changes) {
    for (const Edit& edit : change.edits) {
      if (Defines(change, edit) && change.diff.planned_probe_count() > 0)
        (change.judged.Fails() ? harmful : harmless).insert(edit);
    }
  }
  const auto is_harmless = [&](const Edit& edit) {
    return harmless.contains(edit) && !harmful.contains(edit);
  };
  for (Change& change : changes) {
    if (!std::ranges::all_of(change.edits, is_harmless)) std::erase_if(change.edits, is_harmless);
  }
}

bool FailsByValues(const Change& change) {
  return !std::ranges::all_of(change.judged.result.problems(), IsUnchecked);
}

// Lists it under earlier ones, and returns true, if those fail by all of its edits and no others.
bool Fold(const Change& change, std::vector<Change>& earlier) {
  if (!change.judged.Fails() || change.IsEdited()) return false;
  std::set<Edit> left = change.edits;
  std::vector<Change*> causes;
  for (Change& other : earlier) {
    if (!other.judged.Fails() || (FailsByValues(change) && !FailsByValues(other)) ||
        !std::ranges::includes(change.edits, other.edits))
      continue;
    if (std::erase_if(left, [&](const Edit& edit) { return other.edits.contains(edit); }) > 0)
      causes.push_back(&other);
  }
  if (!left.empty()) return false;
  for (Change* cause : causes)
    cause->judged.result.mutable_problems(0)->add_also_reaches(change.judged.result.name());
  return true;
}

std::string EditsText(const std::set<Edit>& edits) {
  return absl::StrJoin(edits, ", ", [](std::string* out, const Edit& edit) {
    absl::StrAppend(out, edit.name, " (", Place(edit.path, edit.first_line), ")");
  });
}

}  // namespace

bool Change::IsEdited() const {
  return edits.empty() ||
         std::ranges::any_of(edits, [&](const Edit& edit) { return Defines(*this, edit); });
}

void ReadTrailers(std::string_view message, Accepted& accepted) {
  constexpr std::string_view kKey = "Census-Accept:";
  // On any line, since squashing leaves the trailers of commits in the middle of a message.
  for (std::string_view line : absl::StrSplit(message, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (!absl::StartsWithIgnoreCase(line, kKey)) continue;
    for (const std::string_view name : absl::StrSplit(line.substr(kKey.size()), ','))
      accepted.emplace(absl::StripAsciiWhitespace(name));
  }
}

bool IsAcceptedByHelpers(const Change& change, const Accepted& accepted) {
  return !change.IsEdited() && std::ranges::all_of(change.edits, [&](const Edit& edit) {
    return IsNamedIn(accepted, edit.path, edit.name);
  });
}

std::set<Edit> CheckedEdits(const std::vector<Change>& changes) {
  return Coverage(changes).edits();
}

std::set<Edit> FailedEdits(const std::vector<Change>& changes) {
  std::set<Edit> failed;
  for (const Change& change : changes) {
    if (change.diff.planned_probe_count() == 0 || !FailsByValues(change)) continue;
    for (const Edit& edit : change.edits) {
      if (Defines(change, edit) || change.edits.size() == 1) failed.insert(edit);
    }
  }
  return failed;
}

void Attribute(const Accepted& accepted, std::vector<Change>& changes) {
  const Coverage coverage(changes);
  for (Change& change : changes) {
    change.judged.Excuse(
        "It ran as part of another implementation", [&](const v1::Problem& problem) {
          return IsUnchecked(problem) && coverage.MakesUpFor(change, problem.discrepancy());
        });
  }
  DropHarmlessEdits(changes);
  std::vector<Change> kept;
  for (Change& change : changes) {
    if (IsNamed(change, accepted) || IsAcceptedByHelpers(change, accepted))
      change.judged.Excuse("Accepted");
    if (Fold(change, kept)) continue;
    if (!change.IsEdited() && (change.judged.Fails() || IsAcceptedByHelpers(change, accepted))) {
      change.judged.result.add_notes(
          absl::StrCat("Its own code is as it was. It uses ", EditsText(change.edits),
                       change.judged.Fails() ? ", which changed." : ", whose change is accepted."));
    }
    kept.push_back(std::move(change));
  }
  changes = std::move(kept);
}

Accepted NamesToAccept(const std::vector<Change>& changes) {
  Accepted names;
  for (const Change& change : changes) {
    if (!change.judged.Fails() || change.subject.found.has_failure()) continue;
    if (change.IsEdited()) names.insert(change.subject.entry.declaration.symbol());
    if (change.IsEdited() && change.judged.result.problems(0).also_reaches().empty()) continue;
    for (const Edit& edit : change.edits) names.insert(edit.name);
  }
  return names;
}

}  // namespace census::client
