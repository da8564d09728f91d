// Lists of current sources, in the order in which a reader looks for a file.

#pragma once

#include <string>
#include <vector>

#include "census/v1/census.pb.h"
#include "server/store/sql/database.h"

namespace census {

struct SourceQuery {
  enum class By : uint8_t {
    kRepository,
    kPaper,
    // A part of REPOSITORY/PATH:LINE or of the symbol, with ASCII's letters in any case.
    kText,
  };
  By by = By::kText;
  std::string value;
  int64_t offset = 0;
  int limit = 0;
};

struct FoundSources {
  // One for each source, which is the only one in its `sources`. Withdrawn ones too.
  std::vector<v1::Member> members;
  // Whatever the offset and the limit.
  int total = 0;
};

// By repository, path and line. A search by text reads all current sources.
FoundSources FindSources(Transaction& sql, const SourceQuery& query);

}  // namespace census
