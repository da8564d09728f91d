#include "server/web/templates.h"

#include <inja/inja.hpp>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "proto/support/words.h"
#include "server/web/assets.h"
#include "server/web/http_server.h"

namespace census {
namespace {

// Inja's own `include` copies the variables of all loops around it, each time.
std::string WithIncludes(std::string_view text) {
  std::vector<std::pair<std::string, std::string_view>> includes;
  for (const auto& [file, content] : Assets()) {
    includes.emplace_back(
        absl::StrCat("{% include \"", absl::StripPrefix(file, "templates/"), "\" %}"), content);
  }
  std::string whole(text);
  // What is included may include more.
  while (absl::StrReplaceAll(includes, &whole) > 0) {
  }
  return whole;
}

class Templates {
 public:
  Templates() {
    environment_.set_html_autoescape(true);
    environment_.set_search_included_templates_in_files(false);
    environment_.add_callback("url", 1, [](inja::Arguments& arguments) {
      return arguments[0]->is_string() ? UrlEncode(arguments[0]->get<std::string>()) : "";
    });
    environment_.add_callback("count", 2, [](inja::Arguments& arguments) {
      return Count(arguments[0]->get<int>(), arguments[1]->get<std::string>());
    });
    for (const auto& [file, text] : Assets()) {
      std::string_view path = file;
      if (!absl::ConsumePrefix(&path, "templates/")) continue;
      const std::string name(path);
      environment_.include_template(name, parsed_[name] = environment_.parse(WithIncludes(text)));
    }
  }

  std::string Render(const std::string& name, const Json& data) {
    return environment_.render(parsed_.at(name + ".html"), data);
  }

 private:
  // Rendering only reads these.
  inja::Environment environment_;
  std::map<std::string, inja::Template> parsed_;
};

}  // namespace

absl::StatusOr<std::string> Render(const std::string& name, const Json& data) {
  try {
    static Templates templates;
    return templates.Render(name, data);
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("the page '", name, "' failed: ", error.what()));
  }
}

}  // namespace census
