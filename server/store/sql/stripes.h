#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>

#include <absl/crc/crc32c.h>

namespace census {

// Locks and topics have names, and a fixed number of stripes stands for them all. Two names on one
// stripe cost a needless wait or wake-up. Replicas of any release must agree on this.
inline constexpr size_t kStripeCount = 1024;
using Stripes = std::bitset<kStripeCount>;

inline size_t StripeOf(std::string_view name) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(name)) % kStripeCount;
}

}  // namespace census
