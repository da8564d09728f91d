#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "census/v1/service.pb.h"
#include "server/core/messages.h"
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

  explicit Censuses(Database& database) : database_(database) {}

  // An empty battery means the one that the census was last updated under, with the stand-ins
  // from earlier ones.
  absl::StatusOr<Snapshot> Get(const std::string& name, const std::string& battery);
  absl::StatusOr<v1::Cluster> GetCluster(const std::string& id);
  absl::StatusOr<wire::Result> GetMember(const std::string& id);
  // The job of one of the member's sources.
  absl::StatusOr<wire::Job> GetJob(const std::string& member_id);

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
  absl::StatusOr<Totals> Count();

 private:
  Database& database_;
  // The census that was last assembled. A reader who pages through a large one asks for it often.
  absl::Mutex mutex_;
  std::string last_version_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const v1::Census> last_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census
