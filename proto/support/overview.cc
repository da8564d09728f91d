#include "proto/support/overview.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace census {
namespace {

std::vector<const v1::Member*> MembersOf(const v1::Bucket& bucket) {
  std::vector<const v1::Member*> members;
  for (const v1::Cluster& cluster : bucket.clusters()) {
    for (const v1::Member& member : cluster.members()) members.push_back(&member);
  }
  return members;
}

std::vector<const v1::Family*> LargestFamilies(const v1::Census& census) {
  std::vector<const v1::Family*> largest;
  int size = 0;
  for (const v1::Bucket& bucket : census.buckets()) {
    for (const v1::Family& family : bucket.families()) {
      if (family.implementation_count() > size) largest.clear();
      size = std::max(size, family.implementation_count());
      if (family.implementation_count() == size) largest.push_back(&family);
    }
  }
  return largest;
}

}  // namespace

std::vector<RankedFamily> RankFamilies(const v1::Census& census) {
  std::vector<RankedFamily> ranked;
  for (int number = 1; const v1::Bucket& bucket : census.buckets()) {
    absl::flat_hash_map<std::string_view, std::vector<const v1::Member*>> by_family;
    for (const v1::Member* member : MembersOf(bucket))
      by_family[member->family()].push_back(member);
    for (const v1::Family& family : bucket.families()) {
      std::vector<const v1::Member*> members = std::move(by_family[family.id()]);
      const auto described =
          std::ranges::find(members, family.described_member_id(), &v1::Member::id);
      if (described != members.end()) std::rotate(members.begin(), described, described + 1);
      ranked.push_back({.family = &family, .bucket = number, .members = std::move(members)});
    }
    ++number;
  }
  std::ranges::stable_sort(ranked, std::greater(), [](const RankedFamily& one) {
    return one.family->implementation_count();
  });
  return ranked;
}

std::string Answer(const v1::Census& census) {
  const int all = census.summary().implementation_count();
  const std::vector<const v1::Family*> largest = LargestFamilies(census);
  if (largest.empty())
    return all == 0 ? "Nothing has been compared." : "No implementation has a family.";
  const int size = largest.front()->implementation_count();
  if (size == 1 && all > 1) return "No two implementations are in one family.";
  if (largest.size() > 1) {
    return absl::StrCat("No family leads: the ", largest.size(), " largest have ", size, " of the ",
                        all, " implementations each.");
  }
  const std::string what = absl::StrCat(": ", NameOf(*largest.front()), ".");
  if (all == 1) return "What it computes" + what;
  if (size == all) return "All implementations are in one family" + what;
  if (2 * size > all)
    return absl::StrCat("Most implementations, ", size, " of ", all, ", are in one family", what);
  return absl::StrCat("The largest family has ", size, " of the ", all, " implementations", what);
}

std::string NameOf(const v1::Family& family) {
  if (!family.description().empty()) return family.description();
  return family.reference().empty() ? "family " + family.id() : family.reference();
}

std::string DescriptionOf(const v1::Member& member) {
  return member.description().empty() ? member.reference() : member.description();
}

std::string TraitsText(const v1::Traits& traits) {
  std::vector<std::string> words;
  if (traits.causal()) words.emplace_back("causal");
  if (traits.window() > 0) words.push_back(absl::StrCat("window of ", traits.window()));
  if (traits.depends_on_position()) words.emplace_back("depends on position");
  if (traits.residual()) words.emplace_back("residual");
  if (traits.stochastic()) words.emplace_back("stochastic");
  if (traits.stateful()) words.emplace_back("stateful");
  if (traits.weight_count() == 0) {
    words.emplace_back("no weights");
  } else {
    words.push_back(absl::StrCat(traits.weight_count(),
                                 traits.weight_count() == 1 ? " weight" : " weights",
                                 traits.bias_count() > 0 ? " with biases" : " without biases"));
  }
  return absl::StrJoin(words, ", ");
}

std::string NearestText(const v1::Family& family) {
  const v1::Likeness& nearest = family.nearest();
  const auto is_said = [&](const std::string& difference) {
    return absl::StrContains(family.description(), difference);
  };
  if (std::ranges::all_of(nearest.differences(), is_said)) return "";
  return absl::StrCat(
      "against ", nearest.reference().empty() ? "its bucket's largest family" : nearest.reference(),
      ": ", absl::StrJoin(nearest.differences(), ", "));
}

std::map<v1::FindingKind, std::vector<Noticed>> FindingsOf(const v1::Census& census) {
  std::map<v1::FindingKind, std::vector<Noticed>> by_kind;
  for (const v1::Bucket& bucket : census.buckets()) {
    for (const v1::Member* member : MembersOf(bucket)) {
      for (const v1::Finding& finding : member->findings()) {
        if (!finding.excuse().empty()) continue;
        std::vector<Noticed>& noticed = by_kind[finding.kind()];
        if (noticed.empty() || noticed.back().member != member)
          noticed.push_back({.member = member, .finding = &finding});
      }
    }
  }
  return by_kind;
}

}  // namespace census
