#include "server/web/member_page.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "proto/support/phrases.h"
#include "proto/support/words.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr int kListedRelatives = 20;

Json Listing(const std::string& place, int number, std::string_view text) {
  Json lines = Json::array();
  text = absl::StripTrailingAsciiWhitespace(text);
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (!text.empty()) lines.push_back({{"number", number++}, {"text", line}});
  }
  return {{"place", place}, {"lines", std::move(lines)}};
}

// The current members of its family, which it need not be among. Gives the member the family that
// it has in its census.
absl::StatusOr<Json> FamilyOf(v1::Member& member, Censuses& store) {
  if (member.family().empty()) return Json();
  ASSIGN_OR_RETURN(const Censuses::Snapshot snapshot, store.Get(member.census(), member.battery()));
  std::map<std::string, std::vector<const v1::Member*>> others;
  for (const v1::Bucket& bucket : snapshot.census->buckets()) {
    for (const v1::Cluster& cluster : bucket.clusters()) {
      for (const v1::Member& other : cluster.members()) {
        std::vector<const v1::Member*>& relatives = others[other.family()];
        if (other.id() == member.id()) {
          member.set_family(other.family());
        } else {
          relatives.push_back(&other);
        }
      }
    }
  }
  if (!others.contains(member.family())) return Json();
  const std::vector<const v1::Member*>& relatives = others.at(member.family());
  Json listed = Json::array();
  for (const v1::Member* other : relatives | std::views::take(kListedRelatives))
    listed.push_back(Mention(*other));
  return Json{{"others", std::move(listed)}, {"is_cut", std::ssize(relatives) > kListedRelatives}};
}

}  // namespace

absl::StatusOr<Json> MemberPage(const std::string& id, const std::string& copy_id,
                                Censuses& store) {
  ASSIGN_OR_RETURN(const v1::GetMemberResponse shown, store.Describe(id, copy_id));
  ASSIGN_OR_RETURN(const v1::GetMemberResponse usual,
                   copy_id.empty() ? shown : store.Describe(id, ""));
  v1::Member member = shown.member();
  ASSIGN_OR_RETURN(const Json family, FamilyOf(member, store));
  const v1::Source& copy = shown.definition_source();
  Json view = {{"member", View(member)},   {"successors", View(shown)["successor_ids"]},
               {"copy", Json()},           {"cited_copy", Json()},
               {"helpers", Json::array()}, {"arrays", Json::array()},
               {"has_defaults", false}};
  if (shown.has_definition_source()) {
    view["copy"] = Listing(PlaceOf(copy), shown.definition_line(), shown.definition());
    view["copy"]["link"] = LinkTo(member, copy);
    const v1::Source& cited = usual.definition_source();
    if (cited.path() != copy.path() || cited.line() != copy.line())
      view["cited_copy"] = {{"place", PlaceOf(cited)}, {"link", LinkTo(member, cited)}};
  }
  for (const v1::Excerpt& helper : shown.helpers()) {
    view["helpers"].push_back(
        Listing(Place(helper.path(), helper.line()), helper.line(), helper.text()));
  }
  for (const auto* arguments : {&member.arguments().init(), &member.arguments().call()}) {
    for (const auto& [written, meaning] : ArraysInWords(*arguments))
      view["arrays"].push_back({{"written", written}, {"meaning", meaning}});
    if (std::ranges::count(*arguments, v1::ORIGIN_DEFAULT, &v1::Argument::origin) > 0)
      view["has_defaults"] = true;
  }
  view["family"] = family;
  return view;
}

}  // namespace census
