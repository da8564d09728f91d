#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "server/web/view.h"

namespace census {

// Fills in templates/NAME.html, which may call url(text) and count(number, noun). Everything that
// a template prints is escaped: there is no way to print markup from `data`. Returns INTERNAL if it
// names what `data` lacks. Thread-safe.
absl::StatusOr<std::string> Render(const std::string& name, const Json& data);

}  // namespace census
