#include "server/web/census_page.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>

#include <absl/strings/str_cat.h>

#include "proto/support/phrases.h"
#include "proto/support/words.h"
#include "server/core/distance.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr int kPageSize = 100;
constexpr int kPicturedFamilies = 20;

using Placed = std::pair<const v1::Cluster*, const v1::Member*>;

// From 0, as good as equal, to 4, unrelated.
int Shade(double distance) {
  constexpr std::array kBounds = {1e-6, 1e-3, 0.1, 0.7};
  return static_cast<int>(std::ranges::upper_bound(kBounds, distance) - kBounds.begin());
}

// Walks the members in the order of the pages, and keeps those of one page.
class Pager {
 public:
  Pager(const v1::Census& census, int page, Censuses& store)
      : census_(census), page_(page), store_(store) {}

  absl::StatusOr<Json> Run() {
    Json view = {
        {"contents", Json::array()}, {"buckets", Json::array()}, {"not_compared", Json::array()}};
    for (int number = 1; const v1::Bucket& bucket : census_.buckets()) {
      Json heading = {{"number", number++},
                      {"page", PageHere()},
                      {"text", BucketText(bucket.key())},
                      {"counts", BucketCounts(bucket)}};
      view["contents"].push_back(heading);
      const bool starts_here = PageHere() == page_;
      heading["groups"] = Groups(bucket);
      if (heading["groups"].empty()) continue;
      ASSIGN_OR_RETURN(heading["picture"], starts_here ? Picture(bucket) : Json());
      view["buckets"].push_back(std::move(heading));
    }
    view["not_compared_page"] = census_.not_compared().empty() ? 0 : PageHere();
    for (const v1::Member& member : census_.not_compared()) {
      if (Take()) view["not_compared"].push_back(View(member));
    }
    view["pages"] = std::max(1, (position_ + kPageSize - 1) / kPageSize);
    if (page_ < 1 || page_ > view["pages"])
      return absl::NotFoundError(absl::StrCat("this census has no page ", page_));
    return view;
  }

 private:
  int PageHere() const { return 1 + (position_ / kPageSize); }

  // Passes one member, and returns whether it is on the page.
  bool Take() { return 1 + (position_++ / kPageSize) == page_; }

  Json Groups(const v1::Bucket& bucket) {
    std::map<std::string_view, std::vector<Placed>> by_family;
    for (const v1::Cluster& cluster : bucket.clusters()) {
      for (const v1::Member& member : cluster.members())
        by_family[member.family()].emplace_back(&cluster, &member);
    }
    Json groups = Json::array();
    const auto add = [&](const v1::Family& family) {
      family_pages_[family.id()] = PageHere();
      Json clusters = Clusters(by_family[family.id()]);
      if (clusters.empty()) return;
      v1::Family brief = family;
      brief.clear_member_ids();
      groups.push_back({{"family", View(brief)}, {"clusters", std::move(clusters)}});
    };
    std::ranges::for_each(bucket.families(), add);
    add({});
    return groups;
  }

  Json Clusters(const std::vector<Placed>& members) {
    Json clusters = Json::array();
    const v1::Cluster* open = nullptr;
    for (const auto& [cluster, member] : members) {
      if (!Take()) continue;
      if (std::exchange(open, cluster) != cluster) {
        clusters.push_back(
            {{"text", ClusterText(*cluster)},
             {"output", View(member->output())},
             {"profile",
              census_.profiles_size() > 1 ? Json(ProfileText(cluster->profile())) : Json()},
             {"members", Json::array()}});
      }
      clusters.back()["members"].push_back(View(*member));
    }
    return clusters;
  }

  absl::StatusOr<Json> Picture(const v1::Bucket& bucket) {
    const int size = std::min(bucket.families_size(), kPicturedFamilies);
    if (size < 2) return Json();
    std::vector<const v1::Family*> values;
    Json rows = Json::array();
    for (int i = 0; i < size; ++i) {
      const v1::Family& family = bucket.families(i);
      ASSIGN_OR_RETURN(wire::Result first, store_.GetMember(family.member_ids(0)));
      values.push_back(&family);
      const auto& sources = first.member().sources();
      const std::string example = sources.empty() ? family.id() : sources[0].path();
      rows.push_back({{"id", family.id()},
                      {"label", family.reference().empty() ? example : family.reference()},
                      {"size", family.implementation_count()},
                      {"member", family.member_ids(0)},
                      {"page", family_pages_[family.id()]}});
    }
    const Distances distances = DistancesBetween(values);
    const std::vector<size_t> order = NearestFirst(distances);
    Json picture = {{"rows", Json::array()}, {"left_out", bucket.families_size() - size}};
    for (const size_t a : order) {
      Json row = rows[a];
      for (const size_t b : order) {
        const std::optional<double> distance = distances[a][b];
        row["cells"].push_back(
            {{"member", a == b ? Json() : rows[b]["member"]},
             {"shade", distance ? std::to_string(Shade(*distance)) : "none"},
             {"text", distance ? std::format("{:.2g}", *distance) : "other shapes"}});
      }
      picture["rows"].push_back(std::move(row));
    }
    return picture;
  }

  const v1::Census& census_;
  const int page_;
  Censuses& store_;
  int position_ = 0;
  std::map<std::string, int> family_pages_;
};

}  // namespace

absl::StatusOr<Json> CensusPage(const v1::Census& census, int page, Censuses& store) {
  ASSIGN_OR_RETURN(Json view, Pager(census, page, store).Run());
  view.update({{"name", census.name()},
               {"battery", census.battery()},
               {"headline", Headline(census)},
               {"introduction", Introduction(census)},
               {"method", kMethodInBrief},
               {"remarks", Remarks(census)},
               {"caveat", census.caveat()},
               {"page", page},
               {"not_compared_count", census.not_compared_size()}});
  return view;
}

}  // namespace census
