// Turns what the server found into a check's problems and notes.

#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "census/v1/check.pb.h"
#include "client/project/candidate.h"
#include "client/project/config.h"

namespace census::client {

// An implementation as it stands now, with what census.toml and the flags say about it.
struct Subject {
  v1::Found found;
  // Its declaration has the path.
  Config::Entry entry;
  // Where its definition starts, from the current folder.
  v1::Location location;
  // The reason for each kind of finding that is accepted in it.
  std::map<v1::FindingKind, std::string> accepted;
};

// One for each entry that covers it, or else one with nothing declared. `allowed` is from the
// flags.
std::vector<Subject> SubjectsOf(const v1::Found& found, const Config& config,
                                const Aspects& allowed);

// How one implementation fared.
struct Judged {
  explicit Judged(const std::string& name = "") { result.set_name(name); }

  bool Fails() const { return !result.problems().empty(); }

  v1::Problem& AddProblem(v1::ProblemKind kind, const std::string& message,
                          const v1::Location& location);
  // A note if that aspect is allowed.
  void AddUnchecked(const std::string& message, const Subject& subject);
  // It doesn't parse or run. `lead` begins the message.
  void AddFailure(const std::string& lead, const v1::Failure& failure, const Subject& subject,
                  const Config& config);
  // Of two versions: a problem for each discrepancy, or a note if its aspect is allowed.
  void AddDiff(const v1::Diff& diff, const Candidate& a, const Candidate& b,
               const Subject& subject);
  // Keeps the first script, or until there is one, the first reason.
  void Offer(absl::StatusOr<std::string> other);

  // Makes notes of the problems that `chosen` takes. `lead` begins each.
  void Excuse(const std::string& lead, absl::FunctionRef<bool(const v1::Problem&)> chosen);
  void Excuse(const std::string& lead);

  v1::CheckResult result;
  // For --repro: a script that shows a problem, or why there is none.
  absl::StatusOr<std::string> script;
};

// What a way of checking comes to.
struct Checked {
  std::vector<Judged> all;
  // Ends the report, unless it is empty. Commands are in backticks.
  std::string advice;
};

// A result for each, in the order of their names.
v1::CheckReport ReportOf(const std::vector<Judged>& all);

}  // namespace census::client
