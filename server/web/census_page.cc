#include "server/web/census_page.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <absl/strings/str_cat.h>

#include "proto/support/overview.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"
#include "server/core/status_macros.h"
#include "server/web/http_server.h"
#include "server/web/picture.h"

namespace census {
namespace {

constexpr int kListedFamilies = 30;
constexpr int kListedPerFinding = 5;

int PageAt(int position) { return 1 + (position / kPageSize); }

// A family's share of a cluster, or the share of those that have no family.
struct Share {
  const v1::Cluster* cluster;
  std::vector<const v1::Member*> members;
};

// A card on the page. Positions count the members that stand before it, on all pages.
struct Group {
  // Null for those without a family.
  const RankedFamily* family = nullptr;
  std::vector<Share> shares;
  int position = 0;
};

struct Layout {
  // For each bucket.
  std::vector<std::vector<Group>> groups;
  std::map<std::string, int> family_pages;
  int compared = 0;
};

Layout LayOut(const v1::Census& census, const std::vector<RankedFamily>& families) {
  Layout layout;
  layout.groups.resize(census.buckets_size());
  for (const RankedFamily& ranked : families)
    layout.groups[ranked.bucket - 1].push_back({.family = &ranked});
  for (size_t index = 0; const v1::Bucket& bucket : census.buckets()) {
    std::map<std::string_view, std::vector<Share>> shares;
    for (const v1::Cluster& cluster : bucket.clusters()) {
      for (const v1::Member& member : cluster.members()) {
        std::vector<Share>& own = shares[member.family()];
        if (own.empty() || own.back().cluster != &cluster) own.push_back({.cluster = &cluster});
        own.back().members.push_back(&member);
      }
    }
    std::vector<Group>& groups = layout.groups[index++];
    if (shares.contains("")) groups.emplace_back();
    for (Group& group : groups) {
      const std::string id = group.family == nullptr ? "" : group.family->family->id();
      group.shares = std::move(shares[id]);
      group.position = layout.compared;
      layout.family_pages[id] = PageAt(group.position);
      for (const Share& share : group.shares)
        layout.compared += static_cast<int>(share.members.size());
    }
  }
  return layout;
}

Json FamilyView(const RankedFamily& ranked) {
  const v1::Family& family = *ranked.family;
  return {{"id", family.id()},
          {"name", NameOf(family)},
          {"size", family.implementation_count()},
          {"outputs", family.output_count()},
          {"bucket", ranked.bucket},
          {"traits", family.has_traits() ? Json(TraitsText(family.traits())) : Json()},
          {"nearest", Text(NearestText(family))},
          {"nearest_member", Text(family.nearest().member_id())},
          {"disagreements",
           std::vector<std::string>(family.disagreements().begin(), family.disagreements().end())},
          {"example", Mention(*ranked.members.front())}};
}

Json Overview(const v1::Census& census, const std::vector<RankedFamily>& families) {
  Json view = {{"families", Json::array()}, {"more", Json()}, {"findings", Json::array()}};
  for (const RankedFamily& ranked : families | std::views::take(kListedFamilies))
    view["families"].push_back(FamilyView(ranked));
  if (std::ssize(families) > kListedFamilies) {
    view["more"] = {{"count", families.size() - kListedFamilies},
                    {"first", families[kListedFamilies].family->id()}};
  }
  for (const auto& [kind, all] : FindingsOf(census)) {
    Json listed = Json::array();
    for (const auto& [member, finding] : all | std::views::take(kListedPerFinding))
      listed.push_back({{"member", Mention(*member)}, {"evidence", finding->evidence()}});
    view["findings"].push_back(
        {{"kind", Spoken(kind)}, {"count", all.size()}, {"listed", std::move(listed)}});
  }
  return view;
}

// The parts of the layout that are on one page.
class PageView {
 public:
  PageView(const v1::Census& census, int page) : census_(census), page_(page) {}

  Json Cards(const std::vector<Group>& groups) const {
    Json cards = Json::array();
    for (const Group& group : groups) {
      Json clusters = Clusters(group);
      if (clusters.empty()) continue;
      cards.push_back({{"family", group.family == nullptr ? Json() : FamilyView(*group.family)},
                       {"clusters", std::move(clusters)}});
    }
    return cards;
  }

  Json NotCompared(int position) const {
    Json members = Json::array();
    for (const v1::Member& member : census_.not_compared()) {
      if (PageAt(position++) == page_) members.push_back(View(member));
    }
    return members;
  }

 private:
  Json Clusters(const Group& group) const {
    Json clusters = Json::array();
    for (int position = group.position; const auto& [cluster, share] : group.shares) {
      Json members = Json::array();
      for (const v1::Member* member : share) {
        if (PageAt(position++) == page_) members.push_back(View(*member));
      }
      if (members.empty()) continue;
      clusters.push_back(
          {{"text", ClusterText(*cluster, static_cast<int>(share.size()))},
           {"output", View(share.front()->output())},
           {"profile", Text(census_.profiles_size() > 1 ? ProfileText(cluster->profile()) : "")},
           {"members", std::move(members)}});
    }
    return clusters;
  }

  const v1::Census& census_;
  const int page_;
};

Json PictureOf(const std::vector<Group>& groups) {
  std::vector<const RankedFamily*> families;
  for (const Group& group : groups) {
    if (group.family != nullptr) families.push_back(group.family);
  }
  return Picture(families);
}

}  // namespace

absl::StatusOr<Json> CensusPage(const v1::Census& census, const CensusPageOptions& options) {
  const std::vector<RankedFamily> families = RankFamilies(census);
  const Layout layout = LayOut(census, families);
  if (!options.family.empty() && !layout.family_pages.contains(options.family))
    return absl::NotFoundError(absl::StrCat("this census has no family '", options.family, "'"));
  const int page = options.family.empty() ? options.page : layout.family_pages.at(options.family);
  const std::string home =
      absl::StrCat("/census/", UrlEncode(census.name()), "?battery=", options.battery);
  // The reader's pick goes along from page to page.
  const std::string here = home + (options.picked_id.empty() ? "" : "&a=" + options.picked_id);

  Json view = {{"name", census.name()},
               {"battery", options.battery},
               {"headline", Headline(census)},
               {"answer", Answer(census)},
               {"overview", page == 1 ? Overview(census, families) : Json()},
               {"introduction", Introduction(census)},
               {"method", kMethodInBrief},
               {"remarks", Remarks(census)},
               {"caveat", census.caveat()},
               {"unpicked", absl::StrCat(home, "&page=", page)},
               {"family_pages", layout.family_pages},
               {"contents", Json::array()},
               {"buckets", Json::array()},
               {"not_compared_count", census.not_compared_size()},
               {"not_compared_page", PageAt(layout.compared)}};
  ASSIGN_OR_RETURN(view["paging"],
                   Paging(page, layout.compared + census.not_compared_size(), here + "&page="));
  const PageView shown(census, page);
  for (size_t index = 0; const v1::Bucket& bucket : census.buckets()) {
    const std::vector<Group>& groups = layout.groups[index++];
    const int first_page = PageAt(groups.front().position);
    Json heading = {{"number", index},
                    {"page", first_page},
                    {"text", BucketText(bucket.key())},
                    {"counts", BucketCounts(bucket)}};
    view["contents"].push_back(heading);
    heading["groups"] = shown.Cards(groups);
    heading["picture"] = first_page == page ? PictureOf(groups) : Json();
    if (!heading["groups"].empty()) view["buckets"].push_back(std::move(heading));
  }
  view["not_compared"] = shown.NotCompared(layout.compared);
  return view;
}

}  // namespace census
