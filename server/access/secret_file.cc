#include "server/access/secret_file.h"

#include <algorithm>
#include <fstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace census {
namespace {

// Its hash has no salt, so only its length keeps it from being guessed.
constexpr size_t kShortest = 32;
constexpr size_t kLongest = 1024;

}  // namespace

absl::StatusOr<std::string> ReadSecret(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string text(2 * kLongest, '\0');
  if (!stream || stream.read(text.data(), std::ssize(text)).bad())
    return absl::InvalidArgumentError("cannot read the token file " + file.string());
  text.resize(stream.gcount());
  const std::string_view secret =
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (secret.size() >= kShortest && secret.size() <= kLongest &&
      std::ranges::all_of(secret, absl::ascii_isgraph))
    return std::string(secret);
  return absl::InvalidArgumentError(
      absl::StrCat(file.string(), " must hold one word of ", kShortest, " to ", kLongest,
                   " ASCII characters. Make one with: openssl rand -hex 32"));
}

}  // namespace census
