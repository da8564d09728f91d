#include "server/scheduler/scan_shares.h"

#include <algorithm>
#include <map>
#include <set>

namespace census {
namespace {

// Each share parses the modules that its files have in common, so small ones don't pay.
constexpr int kFilesPerShare = 100;
constexpr int kMaxShares = 8;

}  // namespace

int CountShares(const v1::SubmitRequest& request, int workers) {
  // An unknown name doesn't say which repository lacks it, so those of several can't be merged.
  if (request.repositories_size() != 1) return 1;
  const auto searched =
      std::ranges::count(request.repositories(0).files(), false, &v1::File::import_only);
  return std::max(1, std::min({static_cast<int>(searched / kFilesPerShare), workers, kMaxShares}));
}

wire::ScanRequest ShareOf(const v1::SubmitRequest& request, int share, int share_count) {
  wire::ScanRequest scan;
  *scan.mutable_repositories() = request.repositories();
  *scan.mutable_names() = request.names();
  *scan.mutable_aliases() = request.aliases();
  scan.set_all(request.all());
  scan.set_share(share);
  scan.set_share_count(share_count);
  return scan;
}

wire::Scanned MergeShares(std::vector<wire::Scanned> shares) {
  if (shares.size() == 1) return std::move(shares.front());
  wire::Scanned all;
  std::set<std::string> met;
  for (wire::Scanned& share : shares) {
    for (wire::Implementation& found : *share.mutable_implementations()) {
      met.insert({found.symbol(), found.census()});
      *all.add_implementations() = std::move(found);
    }
  }
  std::ranges::stable_sort(*all.mutable_implementations(), {}, &wire::Implementation::path);

  // By name and path.
  std::map<std::pair<std::string, std::string>, v1::UnknownName> unknown;
  for (const wire::Scanned& share : shares) {
    all.mutable_summary()->mutable_omissions()->MergeFrom(share.summary().omissions());
    all.mutable_summary()->mutable_outlines()->MergeFrom(share.summary().outlines());
    for (const v1::UnknownName& name : share.summary().unknown_names()) {
      if (!name.path().empty() || !met.contains(name.name()))
        unknown.try_emplace({name.name(), name.path()}, name);
    }
  }
  for (const auto& [_, name] : unknown) *all.mutable_summary()->add_unknown_names() = name;
  return all;
}

}  // namespace census
