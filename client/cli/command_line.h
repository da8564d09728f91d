#pragma once

#include <span>

#include "client/errors.h"

namespace census::client {

// Parses the words, and runs their command. Throws Error.
Exit RunCommandLine(std::span<char*> words);

}  // namespace census::client
