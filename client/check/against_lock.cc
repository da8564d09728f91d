#include "client/check/against_lock.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "client/check/batch.h"
#include "client/check/lock.h"
#include "client/check/old_code.h"
#include "client/check/pins.h"
#include "client/errors.h"
#include "client/project/text_file.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// For a lock with a merge conflict: the texts that it may have had before, likeliest first.
std::vector<std::string> EarlierTexts(const fs::path& file, const std::string& text,
                                      const std::string& base) {
  const Git git(fs::canonical(file).parent_path());
  std::vector<std::string> texts;
  if (const std::string commit = base.empty() ? "" : git.Resolve(base); !commit.empty())
    texts.push_back(git.ContentAt(commit, file).value_or(""));
  texts.push_back(git.ContentAtMergeBase(file).value_or(""));
  texts.push_back(BeforeConflicts(text));
  return texts;
}

Lock LockToStartFrom(const fs::path& file, const CheckOptions& check) {
  if (!fs::exists(file)) {
    if (check.update) return {};
    throw BadInput(absl::StrCat("there is no ", file.string(),
                                " to check against. Write it with: census check --update"));
  }
  const std::string text = ReadText(file);
  try {
    return ParseLock(text, file);
  } catch (const UnknownVersion&) {
    throw;
  } catch (const Error& error) {
    if (!check.update) throw;
    Warn(absl::StrCat(error.what(), ". It will be written anew"));
  }
  if (!absl::StrContains(text, "<<<<<<<")) return {};
  for (const std::string& earlier : EarlierTexts(file, text, check.base)) {
    try {
      return ParseLock(earlier, file);
    } catch (const Error&) {
      continue;
    }
  }
  return {};
}

bool Has(const v1::Diff& diff, v1::Aspect aspect) {
  return std::ranges::count(diff.discrepancies(), aspect, &v1::Discrepancy::aspect) > 0;
}

// What only the lock shows still counts, but for probes that the old code has made up for.
void AddTheRest(const v1::Diff& with_lock, v1::Diff& with_code) {
  const v1::Diff own = with_code;
  for (const v1::Discrepancy& discrepancy : with_lock.discrepancies()) {
    if (!Has(own, discrepancy.aspect()) && discrepancy.aspect() != v1::ASPECT_UNCHECKED)
      *with_code.add_discrepancies() = discrepancy;
  }
}

// Code that wasn't approved may explain a change, but decides nothing.
void Explain(const v1::Diff& with_code, v1::Diff& with_lock) {
  for (v1::Discrepancy& discrepancy : *with_lock.mutable_discrepancies()) {
    const auto twin = std::ranges::find(with_code.discrepancies(), discrepancy.aspect(),
                                        &v1::Discrepancy::aspect);
    if (twin != with_code.discrepancies().end() && twin->has_probe() &&
        twin->aspect() != v1::ASPECT_UNCHECKED) {
      discrepancy = *twin;
    }
  }
}

bool IsFor(const Config::Entry& entry, const v1::Declaration& identity) {
  const v1::Declaration& declared = entry.declaration;
  return declared.symbol() == identity.symbol() &&
         (declared.path().empty() || declared.path() == identity.path());
}

class LockChecker {
 public:
  LockChecker(const Options& options, const CheckOptions& check, const Config& config,
              const fs::path& lock_file)
      : options_(options),
        check_(check),
        config_(config),
        lock_file_(lock_file),
        lock_(LockToStartFrom(lock_file, check)),
        old_code_(config, lock_file, check.base) {
    if (!check.update && lock_.version == kLockVersion && lock_.battery != info_.battery()) {
      throw BadInput(absl::StrCat(lock_file_.string(), " is from the battery ", lock_.battery,
                                  ", and this Census has ", info_.battery(),
                                  ". On code that passed before, run: census check --update"));
    }
  }

  std::vector<Judged> Run() {
    std::vector<Item> items = Find();
    std::map<std::string, Locked> unmatched = lock_.implementations;
    for (Item& item : items) {
      if (auto own = unmatched.extract(item.judged.result.name())) item.before = own.mapped();
    }
    for (Item& item : items) {
      if (!item.before) item.before = TakePredecessor(item.subject, unmatched);
    }
    RunBatch(items.size(), info_.worker_count(), [&](size_t index) {
      Judge(items[index]);
      return "";
    });

    std::vector<Judged> all;
    Lock fresh{.battery = info_.battery()};
    for (Item& item : items) {
      fresh.implementations[item.judged.result.name()] = std::move(item.now);
      all.push_back(std::move(item.judged));
    }
    if (!check_.update) {
      for (const auto& [name, locked] : unmatched) all.push_back(Disappeared(locked));
    } else if (std::ranges::none_of(all, &Judged::Fails)) {
      ReplaceText(lock_file_, LockText(fresh));
    }
    return all;
  }

 private:
  struct Item {
    Subject subject;
    Judged judged;
    std::optional<Locked> before;
    // Only with `update`.
    Locked now;
  };

  std::vector<Item> Find() {
    SourceTree::Search search;
    for (const Config::Entry& entry : config_.implementations) {
      search.declarations.push_back(entry.declaration);
      search.paths.insert(entry.declaration.path());
    }
    if (search.paths.contains("")) {
      for (const auto& [path, _] : tree_.hashes()) search.paths.insert(path);
    }
    const v1::FindImplementationsResponse response = tree_.Find(session_, search);
    std::map<std::string, Subject> subjects;
    for (const v1::Found& found : response.implementations()) {
      for (const Subject& subject : SubjectsOf(found, config_, check_.allowed))
        subjects.emplace(NameOf(subject.entry.declaration), subject);
    }
    // What is missing and was never locked is a mistake in census.toml, not a change.
    for (const Config::Entry& entry : config_.implementations) {
      const auto is_found = [&](const v1::Found& found) {
        return IsFor(entry, found.declaration());
      };
      const auto is_locked = [&](const auto& locked) {
        return IsFor(entry, locked.second.identity);
      };
      if (std::ranges::any_of(response.implementations(), is_found) ||
          (!check_.update && std::ranges::any_of(lock_.implementations, is_locked)))
        continue;
      RejectAny(response.unknown_names());
      throw BadInput(absl::StrCat(entry.place, ": there is no file '", entry.declaration.path(),
                                  "' under ", config_.root.string()));
    }
    std::vector<Item> items;
    items.reserve(subjects.size());
    for (const auto& [name, subject] : subjects)
      items.push_back({.subject = subject, .judged = Judged(name)});
    return items;
  }

  // An entry that has lost its code, and has this one's sha, behaviour or symbol.
  std::optional<Locked> TakePredecessor(const Subject& subject,
                                        std::map<std::string, Locked>& unmatched) {
    const auto first = [&](const auto& is_it) {
      return std::ranges::find_if(unmatched, is_it,
                                  [](const auto& entry) -> const Locked& { return entry.second; });
    };
    const v1::Declaration& own = subject.entry.declaration;
    auto found = first([&](const Locked& locked) {
      return locked.code_sha == subject.found.code_sha() && locked.identity.label() == own.label();
    });
    if (found == unmatched.end()) {
      found = first([&](const Locked& locked) {
        const std::optional<Candidate> old =
            locked.record ? Recorded(*locked.record) : old_code_.Find(session_, locked, own);
        return old && Compare(*old, subject).discrepancies().empty();
      });
    }
    if (found == unmatched.end())
      found = first([&](const Locked& locked) { return locked.identity.symbol() == own.symbol(); });
    if (found == unmatched.end()) return std::nullopt;
    return std::move(unmatched.extract(found).mapped());
  }

  Judged Disappeared(const Locked& locked) const {
    Judged judged(NameOf(locked.identity));
    v1::Location file;
    file.set_path(LocalPath(config_.root / locked.identity.path()));
    judged.AddProblem(v1::PROBLEM_KIND_DISAPPEARED,
                      "It has disappeared from its file, or from census.toml. If it has moved, "
                      "change its entry there.",
                      file);
    return judged;
  }

  static Candidate Recorded(const v1::Record& record) {
    Candidate candidate;
    *candidate.message.mutable_record() = record;
    return candidate;
  }

  Candidate Present(const Subject& subject) const {
    return tree_.CandidateFor(subject.entry.declaration);
  }

  v1::Diff Compare(const Candidate& old, const Subject& subject) {
    return RunDiff(session_, options_, old, Present(subject),
                   {.versions = true, .tolerance = subject.entry.tolerance});
  }

  void Judge(Item& item) {
    Judged& judged = item.judged;
    const Subject& subject = item.subject;
    const std::optional<Locked>& before = item.before;
    if (before && NameOf(before->identity) != judged.result.name())
      judged.result.add_notes(absl::StrCat("It was locked as ", NameOf(before->identity), "."));
    if (subject.found.has_failure()) {
      judged.AddFailure("It can't be read.", subject.found.failure(), subject, config_);
      return;
    }
    if ((check_.update || !before || !before->record) && !Record(item)) return;

    if (!before) {
      judged.AddProblem(v1::PROBLEM_KIND_NOT_LOCKED, "It is new to census.lock.", subject.location);
    } else if (before->record) {
      CompareWithRecord(*before, *before->record, item);
    } else if (before->code_sha != item.now.code_sha || before->arguments != item.now.arguments) {
      CompareWithCode(*before, item);
    }
    if (check_.update) judged.Excuse("Approved");
    if (std::ranges::count(judged.result.problems(), v1::PROBLEM_KIND_NOT_COMPARED,
                           &v1::Problem::kind) == 0)
      pins_.Judge(session_, subject, judged);
  }

  // Returns whether it ran.
  bool Record(Item& item) {
    const Subject& subject = item.subject;
    v1::MakeRecordResponse made = MakeRecord(session_, options_, Present(subject));
    const v1::Member& member = made.member();
    if (!made.has_record()) {
      item.judged.AddFailure(
          absl::StrCat(item.before ? "It no longer runs (" : "It can't be locked (",
                       member.has_failure() ? Spoken(member.outcome()) : member.no_family_reason(),
                       ")."),
          member.failure(), subject, config_);
      if (absl::StrContains(member.failure().message(), "unexpected keyword argument")) {
        item.judged.result.add_notes(absl::StrCat("If an argument was renamed, rename it at ",
                                                  subject.entry.place, " too."));
      }
      return false;
    }
    item.now = {.identity = subject.entry.declaration,
                .code_sha = subject.found.code_sha(),
                .arguments = ArgumentsText(member.arguments()),
                .declared = DeclaredHash(subject.entry.declaration),
                .declared_names = DeclaredNames(subject.entry.declaration),
                .record = std::move(*made.mutable_record())};
    if (!check_.update) return true;
    for (const v1::Discrepancy& unchecked : made.unchecked()) {
      if (unchecked.probe().declared()) {
        item.judged.AddProblem(v1::PROBLEM_KIND_NOT_COMPARED, unchecked.message(),
                               subject.location);
      } else {
        item.judged.result.add_notes(unchecked.message());
      }
    }
    return !item.judged.Fails();
  }

  void CompareWithRecord(const Locked& before, const v1::Record& record, Item& item) {
    const Subject& subject = item.subject;
    const v1::Declaration& declaration = subject.entry.declaration;
    if (!DeclaresAsLocked(declaration, before)) {
      item.judged.AddProblem(v1::PROBLEM_KIND_NOT_LOCKED,
                             absl::StrCat("It was locked with other arguments or probes than ",
                                          subject.entry.place, " declares now."),
                             subject.location);
    }
    Candidate old = Recorded(record);
    v1::Diff diff = Compare(old, subject);
    if (diff.discrepancies().empty() && item.now.record && lock_.battery == info_.battery())
      KeepNumbers(record, *item.now.record);
    // An update reports only what the old lock held.
    if (!check_.update && before.code_sha != subject.found.code_sha())
      ConsultOldCode(before, item, old, diff);
    item.judged.AddDiff(diff, old, Present(subject), subject);
  }

  // If the old code is at hand, it takes the record's place as `old`, and `diff` gains by it.
  void ConsultOldCode(const Locked& before, Item& item, Candidate& old, v1::Diff& diff) {
    const v1::Declaration& declaration = item.subject.entry.declaration;
    std::optional<Candidate> code = old_code_.Find(session_, before, declaration);
    const bool is_approved = code.has_value();
    if (!code && std::ranges::none_of(diff.discrepancies(), &v1::Discrepancy::has_probe)) return;
    if (!code) code = old_code_.FindAny(session_, before, declaration);
    v1::Diff with_code = code ? Compare(*code, item.subject) : v1::Diff();
    // As when census.toml declares an argument under its new name.
    if (!code || with_code.planned_probe_count() == 0 ||
        with_code.a().code_sha() == item.subject.found.code_sha()) {
      if (!is_approved)
        item.judged.result.add_notes(
            "To see the line where it changed, give the old code with --base REVISION.");
      return;
    }
    old = std::move(*code);
    if (is_approved) {
      AddTheRest(diff, with_code);
      diff = std::move(with_code);
    } else {
      Explain(with_code, diff);
    }
  }

  // For a lock of version 1.
  void CompareWithCode(const Locked& before, Item& item) {
    const Subject& subject = item.subject;
    if (before.arguments != item.now.arguments) {
      item.judged.result.add_notes(absl::StrCat("It was locked with ", before.arguments,
                                                ", and ran with ", item.now.arguments, "."));
    }
    if (const auto old = old_code_.Find(session_, before, subject.entry.declaration)) {
      item.judged.AddDiff(Compare(*old, subject), *old, Present(subject), subject);
    } else if (check_.update) {
      item.judged.result.add_notes("It has changed, and the approved code is not here to say how.");
    } else {
      throw BadInput(absl::StrCat(
          lock_file_.string(), " has version 1, so ", item.judged.result.name(),
          " must be compared with the approved code, which is not here. Fetch the commit that "
          "wrote the lock (git fetch --unshallow), or name it with --base. To need it no more, "
          "run this on approved code: census check --update"));
    }
  }

  const Options& options_;
  const CheckOptions& check_;
  const Config& config_;
  const fs::path lock_file_;
  const Lock lock_;
  OldCode old_code_;
  const SourceTree tree_{config_};
  Session session_{options_};
  const v1::GetServerInfoResponse info_ =
      session_.connection().Call<v1::GetServerInfoResponse>(v1::GetServerInfoRequest());
  const Pins pins_{options_, config_, tree_, info_};
};

bool UpdateHelps(const Judged& judged) {
  return std::ranges::any_of(judged.result.problems(), [](const v1::Problem& problem) {
    return problem.kind() != v1::PROBLEM_KIND_NOT_COMPARED &&
           problem.kind() != v1::PROBLEM_KIND_NOT_SAME_AS;
  });
}

}  // namespace

Checked CheckAgainstLock(const Options& options, const CheckOptions& check) {
  const fs::path config_file =
      options.selection.config.empty() ? kConfigName : options.selection.config;
  constexpr std::string_view kWays =
      ", so there is nothing to check. Try: census check --against main. For a lock: census init . "
      "--name NAME";
  if (!fs::exists(config_file))
    throw BadInput(absl::StrCat("there is no ", config_file.string(), kWays));
  Config config = ReadConfig(config_file);
  config.repository.MergeFrom(options.selection.overrides);
  if (config.implementations.empty())
    throw BadInput(absl::StrCat(config_file.string(), " names no implementation", kWays));
  const fs::path lock_file = fs::path(config_file).replace_extension(".lock");
  Checked checked{.all = LockChecker(options, check, config, lock_file).Run()};
  if (check.update) {
    Warn(lock_file.string() +
         (std::ranges::none_of(checked.all, &Judged::Fails)
              ? " is up to date"
              : " is unchanged. Mend what failed, or take it out of census.toml"));
  } else if (std::ranges::any_of(checked.all, UpdateHelps)) {
    checked.advice = "If this is intended, run `census check --update` and commit census.lock.";
  }
  return checked;
}

}  // namespace census::client
