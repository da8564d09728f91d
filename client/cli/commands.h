// The commands, once their flags are parsed. They print to stdout, and throw Error.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "census/v1/admin.pb.h"
#include "census/v1/service.pb.h"
#include "client/check/options.h"
#include "client/lint/options.h"
#include "client/options.h"

namespace census::client {

// `run` and `submit`.
void TakeCensus(const Options& options);

// The two halves of `submit`. The first prints the submission's id.
void Detach(const Options& options);
void Wait(const Options& options, const std::string& submission_id);

// These are about the caller's own. Retire needs no ref if the repository has only one.
void ListSubmissions(const Options& options, bool only_unfinished);
void Cancel(const Options& options, const std::vector<std::string>& submission_ids);
void ListRepositories(const Options& options);
void Retire(const Options& options, const std::string& repository,
            const std::optional<std::string>& ref);

// Adds what the fit finds to census.toml in the current folder.
void Init(const Options& options);

// Runs the user's command, and adds the modules that it called to the same file.
void Capture(const std::vector<std::string>& command);

struct DiffFlags {
  // 0 for the server's own.
  double tolerance = 0;
  // Unless they are empty: for a script that shows a difference, and for the report as JSON.
  std::filesystem::path repro;
  std::filesystem::path json;
};

// Each side is FILE:SYMBOL, an archive, a member's id or reference:NAME. Returns whether they are
// the same.
bool Diff(const Options& options, const std::string& a, const std::string& b,
          const DiffFlags& flags);

// Returns whether it passed.
bool Check(const Options& options, const CheckOptions& check);

// Returns whether every finding is accepted or excused.
bool Lint(const Options& options, const LintOptions& lint);

void Show(const Options& options, const std::string& name, const std::string& battery);
void List(const Options& options, const std::string& query);
void Members(const Options& options, const v1::ListMembersRequest& query);
// Takes FILE:SYMBOL or an archive.
void Match(const Options& options, const std::string& candidate);
// From now on, unless there is a cursor or `history` is set. Ends only at the deadline.
void Watch(const Options& options, const std::string& name, const std::string& cursor,
           bool history);

// `origin` is for the rows that name none. By default it is the file's name.
void ImportPapers(const Options& options, const std::vector<std::filesystem::path>& files,
                  const std::string& origin);

// What the flags say about a change to a member.
struct RemedyFlags {
  bool withdraw = false;
  bool nothing = false;
  std::optional<std::string> paper;
  std::string paper_title;
  std::string repository;
  // Lines of census.toml, such as "init.dim = 16".
  std::vector<std::string> arguments;
};

void Report(const Options& options, v1::Correction correction, const RemedyFlags& proposal);
void Decide(const Options& options, v1::DecideCorrectionRequest request, const RemedyFlags& remedy);
void ListCorrections(const Options& options, const v1::ListCorrectionsRequest& query);

// Prints the secret, and in text nothing else to stdout.
void CreateToken(const Options& options, const v1::Token& token);
void RevokeToken(const Options& options, const std::string& name);
void ConfirmTokens(const Options& options, const std::vector<std::string>& names, bool all);
void ListTokens(const Options& options);

void Backup(const Options& options, const std::filesystem::path& file);
[[noreturn]] void Restore(const Options& options, const std::filesystem::path& file);
[[noreturn]] void CopyStore(const Options& options);
// Unless it is to `detach`, waits for all that it submits.
void Rerun(const Options& options, const v1::RerunCensusRequest& request, bool detach);
void DeleteSubmission(const Options& options, const std::string& id);
void CollectUploads(const Options& options, const v1::CollectUploadsRequest& request);

}  // namespace census::client
