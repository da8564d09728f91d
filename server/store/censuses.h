// Members, and the sources that hold them.
//
// Of the rows of one source, those from its newest submission are present, whichever finished
// first. A member is present while a present source holds it.

#pragma once

#include <string>
#include <vector>

#include "server/core/messages.h"
#include "server/store/database.h"
#include "server/store/events.h"

namespace census {

// Thread-safe. Look-ups return NOT_FOUND with a message for users.
class Censuses {
 public:
  struct Snapshot {
    v1::Census census;
    int64_t cursor;
  };
  struct Totals {
    int64_t members;
    int64_t clusters;
    int64_t families;
  };

  Censuses(Database& database, Events& events) : database_(database), events_(events) {}

  // Records a job's result, and supersedes what its source held before.
  void Enter(Transaction& sql, int64_t submission, const wire::Job& job,
             const wire::Result& result);

  // An empty battery means the one that the census was last updated under.
  absl::StatusOr<Snapshot> Get(const std::string& name, const std::string& battery);
  absl::StatusOr<v1::Cluster> GetCluster(const std::string& id);
  absl::StatusOr<wire::Result> GetMember(const std::string& id);
  // The job of one of the member's sources.
  absl::StatusOr<wire::Job> GetJob(const std::string& member_id);

  absl::StatusOr<std::vector<v1::CensusEntry>> List(const std::string& after_name,
                                                    const std::string& after_battery, int limit);
  absl::StatusOr<std::vector<v1::Member>> ListMembers(const std::string& name,
                                                      const std::string& battery,
                                                      const std::string& after_id, int limit);
  absl::StatusOr<Totals> Count();

 private:
  void Announce(Transaction& sql, v1::ChangeKind kind, v1::Member member, const v1::Source& source,
                bool membership_changed);
  // Returns whether the source holds this very member already.
  bool Supersede(Transaction& sql, const std::string& source_key, int64_t submission,
                 const std::string& member_id);

  Database& database_;
  Events& events_;
};

}  // namespace census
