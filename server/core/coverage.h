// Which statements a comparison has run. What didn't run is never agreement.

#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/core/discrepancies.h"

namespace census {

using Locations = google::protobuf::RepeatedPtrField<v1::Location>;

// Several statements may share a line.
void AddOnce(const v1::Location& location, Locations& locations);

class Coverage {
 public:
  // Adds the lines that ran for that aspect.
  void Add(const wire::Observed& observed, v1::Aspect aspect);
  bool Has(const wire::Statement& statement) const;

 private:
  std::set<std::pair<std::string, int>> lines_;
};

// Returns the statements of `plan` that `other` lacks, but for the inert ones.
std::vector<const wire::Statement*> Changed(const wire::Plan& plan, const wire::Plan& other);

// Adds a discrepancy for each side that has changed statements that didn't run. For versions, it
// also lists B's changed lines.
void AddUnrun(const Hearing& hearing, const Coverage& a, const Coverage& b, v1::Diff& diff);

// Adds the discrepancy for a declared probe that showed nothing.
void AddDeclaredInVain(const wire::Observed& observed, v1::Diff& diff);

}  // namespace census
