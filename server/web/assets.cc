#include "server/web/assets.h"

namespace census {

const std::map<std::string_view, std::string_view>& Assets() {
  static const std::map<std::string_view, std::string_view> kAssets = {
#include "census_web.inc"
  };
  return kAssets;
}

}  // namespace census
