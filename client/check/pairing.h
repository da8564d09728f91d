// Tells which implementation of one tree is which of another.

#pragma once

#include <optional>
#include <vector>

#include "census/v1/service.pb.h"

namespace census::client {

// One of the two may be absent, for an implementation that is new or was removed.
struct Pair {
  std::optional<v1::Found> before;
  std::optional<v1::Found> after;
  // It was removed, but it was private, or was used by an implementation that is still there.
  bool was_helper = false;
};

// By path and symbol, then by symbol, then by likeness of text. Each of `shared` may stand for any
// number of removed ones with its symbol, as when copies are replaced by an import.
std::vector<Pair> PairUp(std::vector<v1::Found> before, std::vector<v1::Found> after,
                         const std::vector<v1::Found>& shared);

}  // namespace census::client
