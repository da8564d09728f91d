#pragma once

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "census/v1/service.pb.h"
#include "server/core/messages.h"
#include "server/store/source_query.h"
#include "server/store/sql/database.h"

namespace census {

// Answers questions about censuses and their members. Look-ups return NOT_FOUND with a message for
// users. Thread-safe.
class Censuses {
 public:
  struct Snapshot {
    std::shared_ptr<const v1::Census> census;
    int64_t cursor;
  };
  struct Totals {
    int64_t members;
    int64_t clusters;
    int64_t families;
  };
  struct Progress {
    // In microseconds since 1970.
    int64_t update_time = 0;
    // The unfinished submissions, the jobs that they have left, and the censuses that they enter.
    int submissions = 0;
    int jobs = 0;
    std::set<std::string> censuses;
  };

  explicit Censuses(Database& database) : database_(database) {}

  // An empty battery means the one that the census was last updated under, with the stand-ins
  // from earlier ones.
  absl::StatusOr<Snapshot> Get(const std::string& name, const std::string& battery);
  absl::StatusOr<v1::Cluster> GetCluster(const std::string& id);
  absl::StatusOr<wire::Result> GetMember(const std::string& id);
  // The job of one of the member's sources.
  absl::StatusOr<wire::Job> GetJob(const std::string& member_id);
  // With the code of one of its copies, as FindCopy picks it.
  absl::StatusOr<v1::GetMemberResponse> Describe(const std::string& member_id,
                                                 const std::string& copy_id);
  absl::StatusOr<std::vector<std::string>> ListSuccessors(const std::string& member_id);
  // Of the census with just this name, or with none, of all. A submission is known to enter a
  // census only once it has been scanned.
  absl::StatusOr<Progress> GetProgress(const std::string& name);

  // Those whose names contain `query`.
  absl::StatusOr<std::vector<v1::CensusEntry>> List(const std::string& query,
                                                    const std::string& after_name,
                                                    const std::string& after_battery, int limit);
  // The query's paging plays no part.
  absl::StatusOr<std::vector<v1::Member>> ListMembers(const v1::ListMembersRequest& query,
                                                      const std::string& after_id, int limit);
  // One present member of each family under the battery, with its portrait.
  absl::StatusOr<std::vector<wire::Result>> OneOfEachFamily(const std::string& battery, int limit);
  // The latest first.
  absl::StatusOr<std::deque<v1::CensusEntry>> UnderEarlierBatteries();
  absl::StatusOr<FoundSources> ListSources(const SourceQuery& query);
  absl::StatusOr<Totals> Count();

 private:
  Database& database_;
  // The census that was last assembled. A reader who pages through a large one asks for it often.
  absl::Mutex mutex_;
  std::string last_version_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const v1::Census> last_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census
