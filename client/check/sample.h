// An edited helper may reach hundreds of whole models, which take a minute each. This chooses those
// that are compared, by their size and not by time, so that every machine chooses the same.

#pragma once

#include <map>
#include <span>
#include <vector>

#include "client/check/attribution.h"

namespace census::client {

// Puts first the edited ones, then those that name an edit themselves, and of each the smallest.
void SortByNearness(std::vector<Change>& changes);

// Deals out changes in rounds, each chosen by what came of the earlier ones.
class Sample {
 public:
  // `changes` must be sorted by nearness, and outlive this.
  Sample(std::vector<Change>& changes, const Accepted& accepted);

  // Returns those to compare next, which must be judged before the next call. Empty at the end.
  std::vector<Change*> NextRound();

  // Judges the ones that no round took. One whose edits were all checked through others is removed,
  // and a note names it.
  void Close() &&;

 private:
  // How much is compared for one edit: so many implementations, and more while their code is short.
  struct Share {
    int implementations = 0;
    int lines = 0;
  };

  std::vector<Change*> TakeWithin(Share limit, const std::set<Edit>& settled);

  std::vector<Change>& changes_;
  std::vector<Change*> waiting_;
  std::map<Edit, Share> spent_;
  int round_ = 0;
};

}  // namespace census::client
