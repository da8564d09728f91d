#include "server/core/clusters.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>

#include "proto/support/words.h"
#include "server/core/families.h"
#include "server/core/papers.h"
#include "server/core/result.h"

namespace census {
namespace {

// Counts what a set of members is held by.
class Holders {
 public:
  void Add(const v1::Member& member) {
    for (const v1::Source& source : member.sources()) {
      repositories_.insert(source.repository());
      if (!source.paper().id().empty()) papers_.insert(PaperKey(source.paper().id()));
    }
  }
  int papers() const { return static_cast<int>(papers_.size()); }
  int repositories() const { return static_cast<int>(repositories_.size()); }

 private:
  std::set<std::string> papers_;
  std::set<std::string> repositories_;
};

auto PlaceOf(const wire::Result& result) {
  const v1::Member& member = result.member();
  const v1::Source& source =
      member.sources().empty() ? v1::Source::default_instance() : member.sources(0);
  return std::tie(source.repository(), source.path(), member.id());
}

double LargestDifference(std::span<const wire::Result> members) {
  double largest = 0;
  for (int i = 0; i < members.front().values_size(); ++i) {
    double low = members.front().values(i);
    double high = low;
    for (const wire::Result& member : members) {
      if (i >= member.values_size()) continue;
      low = std::min(low, member.values(i));
      high = std::max(high, member.values(i));
    }
    if (std::isfinite(high - low)) largest = std::max(largest, high - low);
  }
  return largest;
}

// Groups of equal size stay in the order of their keys.
template <typename Groups>
void SortLargestFirst(Groups& groups) {
  std::stable_sort(groups.pointer_begin(), groups.pointer_end(), [](const auto* a, const auto* b) {
    return a->implementation_count() > b->implementation_count();
  });
}

v1::Bucket AssembleBucket(const std::string& key, std::vector<wire::Result> members) {
  v1::Bucket bucket;
  bucket.set_key(key);
  bucket.set_implementation_count(static_cast<int>(members.size()));
  Holders holders;
  std::map<std::pair<std::string, std::string>, std::vector<wire::Result>> clusters;
  JoinFamilies(members);
  Portraits portraits;
  for (wire::Result& result : members) {
    const v1::Member& member = result.member();
    holders.Add(member);
    if (result.has_portrait()) portraits[member.id()].Swap(result.mutable_portrait());
    auto& cluster = clusters[{member.output().digest(), ProfileKey(member.profile())}];
    cluster.push_back(std::move(result));
  }
  bucket.set_paper_count(holders.papers());
  for (auto& [_, cluster] : clusters) *bucket.add_clusters() = AssembleCluster(std::move(cluster));
  for (v1::Family& family : AssembleFamilies(bucket, portraits))
    *bucket.add_families() = std::move(family);
  SortLargestFirst(*bucket.mutable_clusters());
  return bucket;
}

void TallyNotCompared(v1::Census& census) {
  std::map<std::pair<v1::Outcome, std::string>, int> counts;
  for (const v1::Member& member : census.not_compared()) {
    const bool raised = member.outcome() == v1::OUTCOME_RAISED;
    ++counts[{member.outcome(), raised ? member.failure().exception() : ""}];
  }
  auto& tallies = *census.mutable_not_compared_tallies();
  for (const auto& [reason, count] : counts) {
    v1::Tally& tally = *tallies.Add();
    tally.set_outcome(reason.first);
    tally.set_exception(reason.second);
    tally.set_count(count);
  }
  std::ranges::stable_sort(tallies, std::greater(), &v1::Tally::count);
}

v1::Summary Summarize(const v1::Census& census) {
  v1::Summary summary;
  Holders holders;
  for (const v1::Bucket& bucket : census.buckets()) {
    summary.set_implementation_count(summary.implementation_count() +
                                     bucket.implementation_count());
    summary.set_output_count(summary.output_count() + bucket.clusters_size());
    summary.set_family_count(summary.family_count() + bucket.families_size());
    for (const v1::Cluster& cluster : bucket.clusters()) {
      for (const v1::Member& member : cluster.members()) {
        holders.Add(member);
        if (member.family().empty())
          summary.set_without_family_count(summary.without_family_count() + 1);
        if (member.form() == v1::FORM_CLASS) summary.set_class_count(summary.class_count() + 1);
      }
    }
  }
  summary.set_examined_count(summary.implementation_count() + census.not_compared_size());
  summary.set_bucket_count(census.buckets_size());
  summary.set_paper_count(holders.papers());
  summary.set_repository_count(holders.repositories());
  return summary;
}

template <typename List, typename Predicate>
void EraseIf(List& list, Predicate predicate) {
  list.erase(std::ranges::remove_if(list, predicate).begin(), list.end());
}

std::set<std::string> MemberIdsOf(const v1::Census& census) {
  std::set<std::string> ids;
  for (const v1::Member& member : census.not_compared()) ids.insert(member.id());
  for (const v1::Bucket& bucket : census.buckets()) {
    for (const v1::Cluster& cluster : bucket.clusters()) {
      for (const v1::Member& member : cluster.members()) ids.insert(member.id());
    }
  }
  return ids;
}

}  // namespace

v1::Census PageOfCensus(const v1::Census& whole, const std::string& after_id, int size,
                        std::string& last_id) {
  std::set<std::string> ids = MemberIdsOf(whole);
  ids.erase(ids.begin(), ids.upper_bound(after_id));
  if (std::ssize(ids) > size) {
    ids.erase(std::next(ids.begin(), size), ids.end());
    last_id = *ids.rbegin();
  }
  const auto is_elsewhere = [&](const v1::Member& member) { return !ids.contains(member.id()); };
  v1::Census page = whole;
  EraseIf(*page.mutable_not_compared(), is_elsewhere);
  for (v1::Bucket& bucket : *page.mutable_buckets()) {
    for (v1::Cluster& cluster : *bucket.mutable_clusters())
      EraseIf(*cluster.mutable_members(), is_elsewhere);
    for (v1::Family& family : *bucket.mutable_families())
      EraseIf(*family.mutable_member_ids(), [&](const auto& id) { return !ids.contains(id); });
    EraseIf(*bucket.mutable_clusters(), [](const auto& one) { return one.members().empty(); });
    EraseIf(*bucket.mutable_families(), [](const auto& one) { return one.member_ids().empty(); });
  }
  EraseIf(*page.mutable_buckets(), [](const auto& one) { return one.clusters().empty(); });
  return page;
}

v1::Cluster AssembleCluster(std::vector<wire::Result> members) {
  const v1::Member& first = members.front().member();
  v1::Cluster cluster;
  cluster.set_id(first.cluster_id());
  cluster.set_bucket(first.bucket());
  cluster.set_digest(first.output().digest());
  *cluster.mutable_profile() = first.profile();
  *cluster.mutable_shape() = first.output().shape();
  cluster.set_dtype(first.output().dtype());
  *cluster.mutable_values() = first.output().values();
  cluster.set_container(first.output().container());
  cluster.set_largest_difference(LargestDifference(members));
  Holders holders;
  for (wire::Result& result : members) {
    holders.Add(result.member());
    cluster.mutable_members()->AddAllocated(result.release_member());
  }
  cluster.set_implementation_count(cluster.members_size());
  cluster.set_paper_count(holders.papers());
  return cluster;
}

v1::Census AssembleCensus(const v1::CensusEntry& entry, std::vector<wire::Result> members) {
  v1::Census census;
  census.set_name(entry.name());
  census.set_battery(entry.battery());
  *census.mutable_update_time() = entry.update_time();
  census.set_caveat(kCaveat);

  std::ranges::sort(members, {}, PlaceOf);
  std::map<std::string, v1::Profile> profiles;
  std::map<std::string, std::vector<wire::Result>> buckets;
  for (wire::Result& result : members) {
    if (result.member().outcome() != v1::OUTCOME_COMPARED) {
      *census.add_not_compared() = std::move(*result.mutable_member());
      continue;
    }
    profiles[ProfileKey(result.member().profile())] = result.member().profile();
    auto& bucket = buckets[result.member().bucket()];
    bucket.push_back(std::move(result));
  }
  for (const auto& [_, profile] : profiles) *census.add_profiles() = profile;
  for (auto& [key, bucket] : buckets)
    *census.add_buckets() = AssembleBucket(key, std::move(bucket));
  SortLargestFirst(*census.mutable_buckets());
  TallyNotCompared(census);
  *census.mutable_summary() = Summarize(census);
  return census;
}

}  // namespace census
