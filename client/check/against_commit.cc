#include "client/check/against_commit.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/check/attribution.h"
#include "client/check/batch.h"
#include "client/check/lock.h"
#include "client/check/pins.h"
#include "client/check/sample.h"
#include "client/check/tree_changes.h"
#include "client/errors.h"
#include "client/project/text_file.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// The one that the flag names, or else the nearest from here up to the checkout's top, where it
// would be if there is none.
fs::path ConfigFile(const Selection& selection) {
  if (!selection.config.empty()) return selection.config;
  fs::path folder = fs::current_path();
  const fs::path top = Git(folder).top().value_or(folder);
  while (folder != top && folder.has_relative_path() && !fs::exists(folder / kConfigName))
    folder = folder.parent_path();
  return fs::proximate(folder / kConfigName);
}

std::string BaseOf(const Git& git, const std::string& revision) {
  if (!git.top()) throw BadInput("--against needs a git checkout, and this folder is in none");
  const std::string commit = git.Resolve(revision);
  if (commit.empty()) {
    throw BadInput(absl::StrCat(
        "--against: git has no commit '", revision, "' here. ",
        git.IsShallow() ? "This clone is shallow. Fetch the rest: git fetch --unshallow origin "
                          "'+refs/heads/*:refs/remotes/origin/*'"
                        : "Check the name with `git branch --all`, or fetch it"));
  }
  std::string base = git.MergeBase(commit);
  if (base.empty()) {
    throw BadInput(absl::StrCat("--against: HEAD and '", revision,
                                "' have no commit in common here",
                                git.IsShallow() ? ", since this clone is shallow. Fetch the rest: "
                                                  "git fetch --unshallow"
                                                : ""));
  }
  return base;
}

// "ok NAME", or "differs NAME: output, gradient".
std::string ProgressLine(const Judged& judged) {
  std::set<std::string> aspects;
  for (const v1::Problem& problem : judged.result.problems()) {
    aspects.insert(problem.aspect() == v1::ASPECT_UNSPECIFIED ? Spoken(problem.kind())
                                                              : Spoken(problem.aspect()));
  }
  return absl::StrCat(judged.result.name(), ": ",
                      aspects.empty() ? "ok" : absl::StrJoin(aspects, ", "));
}

// The two ends of the comparison, and what is declared at each.
struct Span {
  const Config& config;
  const Config& old_config;
  const SourceTree& before;
  const SourceTree& after;
};

class CommitChecker {
 public:
  CommitChecker(const Options& options, const CheckOptions& check, const Span& span,
                TreeChanges& trees)
      : options_(options), check_(check), span_(span), trees_(trees) {}

  Checked Run(const Accepted& accepted) {
    std::vector<Change> changes;
    for (const Pair& pair : trees_.Find(session_)) Add(pair, changes);
    SortByNearness(changes);
    Sample sample(changes, accepted);
    for (auto round = sample.NextRound(); !round.empty(); round = sample.NextRound())
      CompareAll(round);
    std::move(sample).Close();
    Attribute(accepted, changes);

    Checked checked;
    if (const Accepted names = NamesToAccept(changes); !names.empty()) {
      checked.advice = absl::StrCat(
          "If this is intended, give `--accept ", absl::StrJoin(names, ","),
          "`, or add `Census-Accept: ", absl::StrJoin(names, ", "), "` to a commit's message.");
    }
    for (Change& change : changes) checked.all.push_back(std::move(change.judged));
    JudgePins(checked.all);
    return checked;
  }

 private:
  void Add(const Pair& pair, std::vector<Change>& changes) {
    const v1::Found found = pair.after.value_or(pair.before.value_or(v1::Found()));
    for (Subject& subject : SubjectsOf(found, span_.config, check_.allowed)) {
      Change& change = changes.emplace_back();
      change.judged = Judged(NameOf(subject.entry.declaration));
      change.subject = std::move(subject);
      Describe(pair, change);
    }
  }

  // All that takes no comparison. Sets `before` if one is needed.
  void Describe(const Pair& pair, Change& change) {
    Judged& judged = change.judged;
    if (!pair.after && pair.was_helper) {
      judged.result.add_notes("This helper was removed.");
    } else if (!pair.after) {
      change.subject.location.clear_line();
      judged.AddProblem(v1::PROBLEM_KIND_DISAPPEARED, "It was removed.", change.subject.location);
    } else if (pair.after->has_failure()) {
      judged.AddFailure("Its file can't be read.", pair.after->failure(), change.subject,
                        span_.config);
    } else if (!pair.before) {
      judged.result.add_notes("It is new, so there is nothing to compare it with.");
    } else {
      const v1::Declaration& old = pair.before->declaration();
      const v1::Declaration& now = pair.after->declaration();
      if (old.path() != now.path() || old.symbol() != now.symbol()) {
        judged.result.add_notes(absl::StrCat("It was ", old.path(), ":", old.symbol(), "."));
        if (pair.before->code_sha() == pair.after->code_sha()) return;
      }
      change.before = pair.before;
      Behind behind = trees_.Follow(*pair.before, *pair.after);
      change.edits = std::move(behind.edits);
      change.lines = behind.lines;
    }
  }

  void CompareAll(const std::vector<Change*>& round) {
    RunBatch(round.size(), info_.worker_count(), [&](size_t index) {
      Compare(*round[index]);
      return ProgressLine(round[index]->judged);
    });
  }

  void Compare(Change& change) {
    if (!change.before) return;
    const v1::Found& before = *change.before;
    const Config::Entry& entry = change.subject.entry;
    const Terms terms = {.versions = true, .tolerance = entry.tolerance};
    const Candidate now = span_.after.CandidateFor(entry.declaration);
    v1::Declaration declaration = entry.declaration;
    declaration.set_path(before.declaration().path());
    declaration.set_symbol(before.declaration().symbol());
    Candidate old = span_.before.CandidateFor(declaration);
    v1::Diff diff = RunDiff(session_, options_, old, now, terms);
    // What census.toml declares now may fit only the new code, as after renaming an argument.
    for (const Config::Entry& was :
         span_.old_config.EntriesFor(declaration.path(), declaration.symbol())) {
      if (diff.planned_probe_count() > 0 || was.declaration.label() != declaration.label() ||
          was.declaration.SerializeAsString() == declaration.SerializeAsString())
        continue;
      old = span_.before.CandidateFor(was.declaration);
      diff = RunDiff(session_, options_, old, now, terms);
    }
    change.judged.AddDiff(diff, old, now, change.subject);
    change.diff = std::move(diff);
  }

  // All of them, since either end of one may have changed.
  void JudgePins(std::vector<Judged>& all) {
    SourceTree::Search search;
    for (const Config::Entry& entry : span_.config.implementations) {
      if (!entry.same_as.empty()) search.declarations.push_back(entry.declaration);
    }
    for (const auto& [path, _] : span_.after.hashes()) search.paths.insert(path);
    const v1::FindImplementationsResponse response = span_.after.Find(session_, search);
    RejectAny(response.unknown_names());
    std::vector<std::pair<Subject, size_t>> pinned;
    for (const v1::Found& found : response.implementations()) {
      if (found.has_failure() || !trees_.IsSelected(found.declaration())) continue;
      for (const Subject& subject : SubjectsOf(found, span_.config, check_.allowed)) {
        if (subject.entry.same_as.empty()) continue;
        const std::string name = NameOf(subject.entry.declaration);
        const auto known =
            std::ranges::find(all, name, [](const Judged& one) { return one.result.name(); });
        pinned.emplace_back(subject, known - all.begin());
        if (known == all.end()) all.emplace_back(name);
      }
    }
    RunBatch(pinned.size(), info_.worker_count(), [&](size_t index) {
      const auto& [subject, place] = pinned[index];
      pins_.Judge(session_, subject, all[place]);
      return "same_as of " + ProgressLine(all[place]);
    });
  }

  const Options& options_;
  const CheckOptions& check_;
  const Span& span_;
  TreeChanges& trees_;
  Session session_{options_};
  const v1::GetServerInfoResponse info_ =
      session_.connection().Call<v1::GetServerInfoResponse>(v1::GetServerInfoRequest());
  const Pins pins_{options_, span_.config, span_.after, info_};
};

// One that can't be read declares nothing.
Config OldConfig(const std::string& text, const fs::path& file) {
  try {
    return ParseConfig(text, file);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Checked CheckAgainstCommit(const Options& options, const CheckOptions& check) {
  const fs::path file = ConfigFile(options.selection);
  const std::string text =
      fs::exists(file) || !options.selection.config.empty() ? ReadText(file) : "";
  const Config config = ParseConfig(text, file);
  const Git git(config.root);
  const std::string base = BaseOf(git, check.against);
  const std::string old_text = git.ContentAt(base, fs::absolute(file)).value_or("");

  const SourceTree before(config, git, base);
  const SourceTree after(config);
  TreeChanges trees(config, options.selection, before, after);
  const auto has_pin = [](const Config::Entry& entry) { return !entry.same_as.empty(); };
  Checked checked;
  if (trees.HasChangedFiles() ||
      (text != old_text && std::ranges::any_of(config.implementations, has_pin))) {
    Accepted accepted(check.accepted.begin(), check.accepted.end());
    for (const std::string& message : git.MessagesSince(base)) ReadTrailers(message, accepted);
    const Config old_config = OldConfig(old_text, file);
    const Span span = {
        .config = config, .old_config = old_config, .before = before, .after = after};
    checked = CommitChecker(options, check, span, trees).Run(accepted);
  }
  if (checked.all.empty()) {
    const bool is_narrowed = !options.selection.names.empty() || !options.selection.paths.empty();
    checked.advice = absl::StrCat("No implementation", is_narrowed ? " that was asked for" : "",
                                  " has changed since `", base.substr(0, 12), "`.");
  }
  return checked;
}

}  // namespace census::client
