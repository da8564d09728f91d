find_package(httplib CONFIG REQUIRED)
find_package(inja CONFIG REQUIRED)

add_library(census_web STATIC
  assets.cc census_page.cc http_server.cc member_page.cc picture.cc report_form.cc site.cc
  source_list.cc templates.cc view.cc)
target_link_libraries(census_web
  PUBLIC census_api PRIVATE census_reporting httplib::httplib pantor::inja)
embed_text(census_web
  static/census.css static/census.js
  templates/census.html templates/correction.html templates/corrections.html templates/diff.html
  templates/error.html templates/findings.html templates/index.html templates/layout.html
  templates/listing.html templates/member.html templates/member_card.html templates/members.html
  templates/next_step.html templates/overview.html templates/pager.html templates/floating.html
  templates/picture.html templates/progress.html templates/report.html templates/sources.html)
