#include "server/web/assets.h"

namespace census {

const std::map<std::string_view, std::string_view>& Assets() {
  static const std::map<std::string_view, std::string_view> kAssets = {
      {
          "static/census.css",
#include "static/census.css.inc"
      },
      {
          "static/census.js",
#include "static/census.js.inc"
      },
      {
          "templates/census.html",
#include "templates/census.html.inc"
      },
      {
          "templates/correction.html",
#include "templates/correction.html.inc"
      },
      {
          "templates/corrections.html",
#include "templates/corrections.html.inc"
      },
      {
          "templates/diff.html",
#include "templates/diff.html.inc"
      },
      {
          "templates/error.html",
#include "templates/error.html.inc"
      },
      {
          "templates/index.html",
#include "templates/index.html.inc"
      },
      {
          "templates/layout.html",
#include "templates/layout.html.inc"
      },
      {
          "templates/member.html",
#include "templates/member.html.inc"
      },
      {
          "templates/member_card.html",
#include "templates/member_card.html.inc"
      },
      {
          "templates/members.html",
#include "templates/members.html.inc"
      },
      {
          "templates/report.html",
#include "templates/report.html.inc"
      },
  };
  return kAssets;
}

}  // namespace census
