#pragma once

#include <string_view>

#include <absl/status/status.h>
#include <google/protobuf/message.h>

#include "server/core/limits.h"

namespace census {

// Parses bytes from a stranger, unless they would take far more memory than their size. Returns
// INVALID_ARGUMENT if they have over `max_fields` fields at any depth, or don't parse.
absl::Status ParseBounded(std::string_view bytes, google::protobuf::Message& message,
                          int64_t max_fields = limits::kFieldsPerMessage);

}  // namespace census
