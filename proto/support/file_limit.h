#pragma once

#include <cstddef>

namespace census {

// Of one uploaded file. The client knows it too, since only it can name the file.
inline constexpr size_t kMaxFileBytes = size_t{1} << 30U;

}  // namespace census
