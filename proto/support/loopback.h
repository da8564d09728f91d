#pragma once

#include <string_view>

namespace census {

// Whether HOST, HOST:PORT or unix:PATH is certain to stay on this machine. No name is looked up.
bool IsLoopback(std::string_view address);

}  // namespace census
