#pragma once

#include <array>
#include <string>

#include "server/core/messages.h"

namespace census {

// Names one fit or run, and says how widely its result may be reused.
class WorkKey {
 public:
  static WorkKey OfFit(const wire::Job& job, const wire::Hello& worker);
  // In a reused child, a submitter's earlier code can tamper with a run, which then holds only for
  // that submitter.
  static WorkKey OfRun(const wire::Job& job, const v1::Arguments& arguments,
                       const wire::Hello& worker, bool is_reused);

  // The same for all jobs that would do the same work.
  const std::string& work() const { return work_; }

  // The cache keys under which a result for this job may stand.
  std::array<std::string, 3> Lookups() const { return {work_, same_files_, same_submission_}; }

  // The cache key for a result. One that names a line holds only for the same files. One that a
  // limit caused holds only for the copies within its own submission.
  const std::string& For(const wire::Result& result) const;

 private:
  WorkKey(const wire::Job& job, const wire::Hello& worker, std::string_view inputs);

  std::string work_;
  std::string same_files_;
  std::string same_submission_;
};

// The cache key of a scan. The ref, the commit and the credits play no part in one.
std::string KeyOfScan(wire::ScanRequest request, const wire::Hello& worker);

}  // namespace census
