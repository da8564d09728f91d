#pragma once

#include <string>
#include <vector>

#include "client/check/judgement.h"
#include "client/project/source_tree.h"

namespace census::client {

// Holds implementations to what their `same_as` names. Thread-safe. Throws Error.
class Pins {
 public:
  // Throws for a `same_as` that names nothing. The arguments must outlive this, but for `info`.
  Pins(const Options& options, const Config& config, const SourceTree& tree,
       const v1::GetServerInfoResponse& info);

  // Does nothing if it has no `same_as`.
  void Judge(Session& session, const Subject& subject, Judged& judged) const;

 private:
  bool IsReference(const std::string& pin) const;
  Candidate CandidateFor(const std::string& pin) const;

  const Options& options_;
  const Config& config_;
  const SourceTree& tree_;
  const std::vector<std::string> references_;
};

}  // namespace census::client
