// One edit may reach many implementations. These put each result down to the edits behind it, so
// that an edit is reported, accepted and counted as checked once.

#pragma once

#include <set>
#include <string>
#include <vector>

#include "client/check/judgement.h"
#include "client/check/tree_changes.h"

namespace census::client {

// An implementation that differs between two trees.
struct Change {
  // Whether its own definition is among the edits. If none is known, it is taken to be.
  bool IsEdited() const;

  // For one that was removed, as it was.
  Subject subject;
  // Absent if it is new, or there is nothing to compare.
  std::optional<v1::Found> before;
  std::set<Edit> edits;
  // Of its code and all that this names.
  int lines = 0;
  // Empty until it is compared.
  v1::Diff diff;
  Judged judged;
};

// What a commit trailer or --accept names: SYMBOL, PATH:SYMBOL or PATH.
using Accepted = std::set<std::string>;

// Adds the names on each line that starts with "Census-Accept:".
void ReadTrailers(std::string_view message, Accepted& accepted);

// Whether it is not edited itself, and all the edits behind it are accepted.
bool IsAcceptedByHelpers(const Change& change, const Accepted& accepted);

// The edits of which every changed line has run in one comparison.
std::set<Edit> CheckedEdits(const std::vector<Change>& changes);

// The edits that are known to have made a comparison fail by its values.
std::set<Edit> FailedEdits(const std::vector<Change>& changes);

// Makes notes of what is accepted, and of what was left unchecked for one implementation and ran
// for another. Removes each failing one that others account for, and lists it under those.
void Attribute(const Accepted& accepted, std::vector<Change>& changes);

// What to accept for all of them to pass. Empty if they do.
Accepted NamesToAccept(const std::vector<Change>& changes);

}  // namespace census::client
