#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace census {

class Sha256 {
 public:
  Sha256();

  Sha256& Add(std::string_view bytes);

  // Returns 64 hex digits. Nothing may be added afterwards.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

bool IsSha256(std::string_view text);

// Hashes the parts with their lengths, so that no two lists give the same bytes.
std::string HashOf(std::initializer_list<std::string_view> parts);

// The twelve digits in which digests and batteries are shown.
std::string Shorten(std::string_view hash);

}  // namespace census
