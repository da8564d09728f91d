// The stored surveys, and which rows of `sources` they rule out.

#pragma once

#include <string>
#include <vector>

#include "server/core/survey.h"
#include "server/store/sql/database.h"

namespace census {

// A row of `sources`.
struct Entry {
  std::string key;
  int64_t submission;
  std::string member_id;
  std::string census;
  v1::Source source;
};

// Whoever enters a source or adds a survey holds this, so that neither misses the other.
std::string LockOf(const Lineage& lineage);

void SaveSurvey(Transaction& sql, int64_t submission, const Lineage& lineage,
                const wire::Survey& survey);

// The present entries of earlier submissions that this survey finds gone.
std::vector<Entry> FindGone(Transaction& sql, int64_t submission, const Lineage& lineage,
                            const wire::Survey& survey);

// Whether a later submission found it gone.
bool IsRetired(Transaction& sql, int64_t submission, const v1::Source& source);

// Erases a submission's surveys, and returns the absent entries that they had ruled out.
std::vector<Entry> EraseSurveys(Transaction& sql, int64_t submission);

}  // namespace census
