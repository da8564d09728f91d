// Guesses whether a settings file holds a password, a key or a token. It errs on the side of yes,
// but lets the words of machine learning pass, such as `pad_token` and `key_dim`.

#pragma once

#include <filesystem>
#include <string_view>

namespace census::client {

// `path` is from the repository's root. All that is hidden counts.
bool IsPlaceForCredentials(const std::filesystem::path& path);

bool HasCredentials(std::string_view text);

}  // namespace census::client
