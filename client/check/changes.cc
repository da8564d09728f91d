#include "client/check/changes.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "proto/support/probes.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

using Numbers = google::protobuf::RepeatedField<double>;

double LargestGap(const Numbers& a, const Numbers& b) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (a.size() != b.size()) return kInfinity;
  double gap = 0;
  for (int i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    gap = std::max(gap, std::isnan(a[i] - b[i]) ? kInfinity : std::abs(a[i] - b[i]));
  }
  return gap;
}

std::optional<std::string> ChangeOfArray(const v1::ArraySketch& before, const v1::ArraySketch& now,
                                         double tolerance) {
  if (!std::ranges::equal(before.shape(), now.shape())) {
    return absl::StrCat("has the shape ", ShapeText(now.shape()), " instead of ",
                        ShapeText(before.shape()));
  }
  const double scale = std::max(before.scale(), now.scale());
  // Gaps between values, where that of the sums is an estimate.
  const double sampled =
      std::max(LargestGap(before.values(), now.values()), std::abs(before.scale() - now.scale()));
  const bool is_sampled = sampled > tolerance * scale;
  const double gap = is_sampled ? sampled : LargestGap(before.sums(), now.sums()) * scale;
  if (gap <= tolerance * scale) return std::nullopt;
  if (std::isinf(gap)) return "differs in which values are NaN or infinite";
  return std::format("moved by {} {:.2g}, where values reach {:.2g} and the tolerance is {}",
                     is_sampled ? "at least" : "about", gap, scale, tolerance);
}

// 0 and 0.0 are one default.
bool IsSameDefault(const std::string& a, const std::string& b) {
  double x = 0;
  double y = 0;
  return a == b || (absl::SimpleAtod(a, &x) && absl::SimpleAtod(b, &y) && x == y);
}

using Defaults = std::map<std::string, std::string>;

// Among `others`, one of the same signature with the same default.
Defaults::iterator FindTwin(const std::string& name, const std::string& python, Defaults& others) {
  return std::ranges::find_if(others, [&](const auto& other) {
    return other.first.front() == name.front() && IsSameDefault(other.second, python);
  });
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

class Comparison {
 public:
  Comparison(const Locked& before, const Observed& now) : before_(before), now_(now) {}

  v1::CheckResult Run() && {
    result_.set_name(now_.locked.Name());
    CompareProbes(v1::PROBLEM_KIND_OUTPUT_CHANGED);
    CompareProbes(v1::PROBLEM_KIND_SAVED_WEIGHTS_CHANGED);
    if (before_.returns != now_.locked.returns) {
      Add(v1::PROBLEM_KIND_OUTPUT_CHANGED, absl::StrCat("It returns a ", now_.locked.returns,
                                                        " instead of a ", before_.returns, "."));
    }
    CompareDefaults();
    CompareFindings();
    for (const auto& [probe, _] : now_.locked.sketches) {
      if (!before_.sketches.contains(probe))
        result_.add_notes(absl::StrCat("The probe ", probe,
                                       " is new, and not checked until the lock is updated."));
    }
    if (before_.arguments != now_.locked.arguments) {
      result_.add_notes(absl::StrCat("It was locked with ", before_.arguments, ", and ran with ",
                                     now_.locked.arguments, "."));
    }
    return std::move(result_);
  }

 private:
  v1::Problem& Add(v1::ProblemKind kind, const std::string& message) {
    return AddProblem(kind, message, now_.locked.path, now_.details.member().sources(0).line(),
                      result_);
  }

  void CompareProbes(v1::ProblemKind kind) {
    const bool saved = kind == v1::PROBLEM_KIND_SAVED_WEIGHTS_CHANGED;
    std::vector<std::string> changed;
    std::string first;
    for (const auto& [probe, sketch] : before_.sketches) {
      if ((probes::Named(probe).weights == Probe::Weights::kSaved) != saved) continue;
      const auto found = now_.locked.sketches.find(probe);
      const std::optional<std::string> change =
          found == now_.locked.sketches.end() ? "is gone"
                                              : ChangeOf(sketch, found->second, now_.tolerance);
      if (!change) continue;
      // The plainest probe makes the best example.
      if (changed.empty() || probe == (saved ? probes::kSavedWeights : probes::kUnit).name)
        first = absl::StrCat("On ", probe, " it ", *change, ".");
      changed.push_back(probe);
    }
    if (changed.empty()) return;
    Add(kind, absl::StrCat(saved ? "What its saved weights give changed" : "Its output changed",
                           " on ", Count(static_cast<int>(changed.size()), "probe"), ": ",
                           absl::StrJoin(changed, ", "), ". ", first));
  }

  void CompareDefaults() {
    Defaults added = now_.locked.defaults;
    std::erase_if(added, [&](const auto& entry) { return before_.defaults.contains(entry.first); });
    for (const auto& [name, value] : before_.defaults) {
      const auto found = now_.locked.defaults.find(name);
      const bool is_gone = found == now_.locked.defaults.end();
      if (!is_gone && IsSameDefault(value, found->second)) continue;
      const auto renamed = FindTwin(name, value, added);
      if (is_gone && renamed != added.end()) {
        result_.add_notes(
            absl::StrCat(name, " seems to be ", renamed->first, " now, with the same default."));
        added.erase(renamed);
        continue;
      }
      const std::string bare = name.substr(name.find('.') + 1);
      v1::Problem& problem = Add(v1::PROBLEM_KIND_DEFAULT_CHANGED,
                                 absl::StrCat("The default of ", bare, " was ", value, ", and is ",
                                              is_gone ? "gone" : found->second, "."));
      for (int line = now_.details.definition_line();
           const std::string_view text : absl::StrSplit(now_.details.definition(), '\n')) {
        if (AssignsOrAnnotates(text, bare)) {
          problem.mutable_location()->set_line(line);
          break;
        }
        ++line;
      }
    }
    for (const auto& [name, value] : added)
      result_.add_notes(absl::StrCat("The default ", name, " = ", value, " is new."));
  }

  void CompareFindings() {
    for (const v1::Finding& finding : now_.details.member().findings()) {
      if (before_.findings.contains(FindingName(finding))) continue;
      Add(v1::PROBLEM_KIND_NEW_FINDING, absl::StrCat("It has a new finding, ", FindingName(finding),
                                                     ": ", finding.evidence(), "."));
    }
    for (const std::string& finding : before_.findings) {
      if (!now_.locked.findings.contains(finding))
        result_.add_notes(absl::StrCat("A finding is gone: ", finding, "."));
    }
  }

  const Locked& before_;
  const Observed& now_;
  v1::CheckResult result_;
};

}  // namespace

v1::Problem& AddProblem(v1::ProblemKind kind, const std::string& message, const std::string& path,
                        int line, v1::CheckResult& result) {
  v1::Problem& problem = *result.add_problems();
  problem.set_kind(kind);
  problem.set_message(message);
  problem.mutable_location()->set_path(path);
  problem.mutable_location()->set_line(line);
  return problem;
}

std::optional<std::string> ChangeOf(const v1::Sketch& before, const v1::Sketch& now,
                                    double tolerance) {
  if (before.arrays_size() != now.arrays_size()) {
    if (before.arrays().empty()) return "now exists, where the code refused before";
    if (now.arrays().empty()) return "is gone, since the code now refuses the probe";
    return absl::StrCat("has ", Count(now.arrays_size(), "array"), " instead of ",
                        before.arrays_size());
  }
  for (int i = 0; i < now.arrays_size(); ++i) {
    if (auto change = ChangeOfArray(before.arrays(i), now.arrays(i),
                                    tolerance > 0 ? tolerance : before.tolerance())) {
      return i == 0 ? *change : absl::StrCat(*change, ", in array ", i + 1);
    }
  }
  return std::nullopt;
}

std::vector<v1::Location> NewLines(std::string_view old_text, const Observed& now) {
  std::set<std::string_view> old_lines = {""};
  for (const std::string_view line : absl::StrSplit(old_text, '\n'))
    old_lines.insert(absl::StripAsciiWhitespace(line));
  std::vector<v1::Location> lines;
  for (int number = now.details.definition_line();
       std::string_view line : absl::StrSplit(now.details.definition(), '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (!old_lines.contains(line) && !line.starts_with('#')) {
      lines.emplace_back().set_line(number);
      lines.back().set_text(line);
    }
    ++number;
  }
  return lines;
}

v1::CheckResult Changes(const Locked& before, const Observed& now) {
  return Comparison(before, now).Run();
}

}  // namespace census::client
