// One implementation for the server to run outside any census. Throws Error.

#pragma once

#include <filesystem>
#include <string>

#include "census/v1/service.pb.h"
#include "client/rpc/session.h"

namespace census::client {

struct Candidate {
  v1::DiffSide message;
  // Empty unless it is in local files.
  Bundle bundle;
};

// From FILE:SYMBOL, an archive, a member's id, or reference:NAME. What census.toml says about a
// file still counts.
Candidate ParseCandidate(const std::string& word, const Options& options);

// Of the bundle's only repository, what `declaration` names by its path.
Candidate CandidateIn(Bundle bundle, const v1::Declaration& declaration);

// As in DiffRequest.
struct Terms {
  bool versions = false;
  double tolerance = 0;
};

// Uploads both. The places in local source files come back so that they open from the current
// folder.
v1::Diff RunDiff(Session& session, const Options& options, const Candidate& a, const Candidate& b,
                 const Terms& terms = {});

// Places come back as from RunDiff.
v1::MakeRecordResponse MakeRecord(Session& session, const Options& options,
                                  const Candidate& candidate);

// Whether it is Python source, and no archive.
bool IsSourceForm(v1::Form form);

// Relative to the current folder, if it is under that.
std::string LocalPath(const std::filesystem::path& file);

}  // namespace census::client
