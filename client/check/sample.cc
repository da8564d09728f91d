#include "client/check/sample.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/words.h"

namespace census::client {
namespace {

// A small project is compared whole. While changed lines haven't run, the share is larger.
constexpr int kLeastImplementations = 2;
constexpr int kLines = 3000;
constexpr int kLargerShare = 4;

bool NamesAnEdit(const Change& change) {
  const Words words = WordsOf(change.subject.found.definition());
  return std::ranges::any_of(change.edits,
                             [&](const Edit& edit) { return words.contains(edit.name); });
}

}  // namespace

void SortByNearness(std::vector<Change>& changes) {
  std::map<std::string, bool> is_direct;
  for (const Change& change : changes) is_direct[change.judged.result.name()] = NamesAnEdit(change);
  std::ranges::stable_sort(changes, {}, [&](const Change& change) {
    return std::tuple(!change.IsEdited(), change.edits.size(),
                      !is_direct.at(change.judged.result.name()), change.lines);
  });
}

Sample::Sample(std::vector<Change>& changes, const Accepted& accepted) : changes_(changes) {
  for (Change& change : changes) {
    if (change.before && !IsAcceptedByHelpers(change, accepted)) waiting_.push_back(&change);
  }
}

std::vector<Change*> Sample::NextRound() {
  std::vector<Change*> round;
  if (round_ == 0) {
    const auto unedited = std::ranges::find_if_not(waiting_, &Change::IsEdited);
    round.assign(waiting_.begin(), unedited);
    waiting_.erase(waiting_.begin(), unedited);
    ++round_;
  }
  for (; round.empty() && round_ <= 2; ++round_) {
    std::set<Edit> settled = FailedEdits(changes_);
    if (round_ == 2) settled.merge(CheckedEdits(changes_));
    const int times = round_ == 2 ? kLargerShare : 1;
    round = TakeWithin({.implementations = times * kLeastImplementations, .lines = times * kLines},
                       settled);
  }
  return round;
}

std::vector<Change*> Sample::TakeWithin(Share limit, const std::set<Edit>& settled) {
  std::vector<Change*> taken;
  std::vector<Change*> left;
  for (Change* change : waiting_) {
    const bool has_room = std::ranges::any_of(change->edits, [&](const Edit& edit) {
      const Share& spent = spent_[edit];
      return !settled.contains(edit) && (spent.implementations < limit.implementations ||
                                         spent.lines + change->lines <= limit.lines);
    });
    (has_room ? taken : left).push_back(change);
    if (!has_room) continue;
    for (const Edit& edit : change->edits) {
      ++spent_[edit].implementations;
      spent_[edit].lines += change->lines;
    }
  }
  waiting_ = std::move(left);
  return taken;
}

void Sample::Close() && {
  const std::set<Edit> failed = FailedEdits(changes_);
  std::set<Edit> settled = CheckedEdits(changes_);
  settled.insert(failed.begin(), failed.end());
  const auto has_failed = [&](const Edit& edit) { return failed.contains(edit); };
  std::set<std::string> passed_over;
  Change* witness = nullptr;
  for (Change* change : waiting_) {
    if (!std::ranges::includes(settled, change->edits)) {
      change->judged.AddUnchecked(
          "It is one of too many that use changed code, so it was not compared. Name it with "
          "--name to compare it.",
          change->subject);
    } else if (std::ranges::any_of(change->edits, has_failed)) {
      std::erase_if(change->edits, std::not_fn(has_failed));
      change->judged.AddProblem(v1::PROBLEM_KIND_OUTPUT_CHANGED,
                                "It uses code that has failed the check, so it was not compared.",
                                change->subject.location);
    } else {
      passed_over.insert(change->judged.result.name());
      if (witness != nullptr) continue;
      witness = &*std::ranges::find_if(changes_, [&](const Change& other) {
        return other.diff.planned_probe_count() > 0 && other.edits.contains(*change->edits.begin());
      });
    }
  }
  if (witness == nullptr) return;
  witness->judged.result.add_notes(absl::StrCat(
      "The changed code agreed wherever it was compared, and all of it ran. It also reaches ",
      Count(static_cast<int>(passed_over.size()), "implementation"),
      " that were not compared: ", absl::StrJoin(passed_over, ", "), "."));
  std::erase_if(changes_, [&](const Change& change) {
    return passed_over.contains(change.judged.result.name());
  });
}

}  // namespace census::client
