#pragma once

#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#define RETURN_IF_ERROR(expression)                                       \
  do {                                                                    \
    if (absl::Status census_status = (expression); !census_status.ok()) { \
      return census_status;                                               \
    }                                                                     \
  } while (false)

#define CENSUS_JOIN_EXPANDED(a, b) a##b
#define CENSUS_JOIN(a, b) CENSUS_JOIN_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, expression)                                                \
  auto CENSUS_JOIN(result_, __LINE__) = (expression);                                       \
  if (!CENSUS_JOIN(result_, __LINE__).ok()) return CENSUS_JOIN(result_, __LINE__).status(); \
  target = *std::move(CENSUS_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
