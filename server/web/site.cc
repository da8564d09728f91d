#include "server/web/site.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/time_util.h>

#include "proto/support/loopback.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"
#include "server/core/battery.h"
#include "server/core/overload.h"
#include "server/core/status_macros.h"
#include "server/web/assets.h"
#include "server/web/census_page.h"
#include "server/web/member_page.h"
#include "server/web/report_form.h"
#include "server/web/source_list.h"
#include "server/web/templates.h"
#include "utf8_validity.h"

namespace census {
namespace {

constexpr const char* kJson = "application/json";

class PageCall final : public ApiCall {
 public:
  PageCall(const Caller& caller, const WebRequest& request) : caller_(caller), request_(request) {}

  const Caller& caller() const override { return caller_; }
  absl::Status Interruption() override { return request_.interrupted(); }

 private:
  const Caller& caller_;
  const WebRequest& request_;
};

int HttpStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kFailedPrecondition:
      return 409;
    case absl::StatusCode::kOutOfRange:
      return 413;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

absl::StatusOr<WebResponse> Page(const std::string& name, const Json& data,
                                 WebResponse response = {}) {
  ASSIGN_OR_RETURN(response.body, Render(name, data));
  return response;
}

// Protobuf takes no other text.
bool IsUtf8(const WebRequest& request) {
  return utf8_range::IsStructurallyValid(request.path) &&
         std::ranges::all_of(request.parameters, [](const auto& entry) {
           return utf8_range::IsStructurallyValid(entry.first) &&
                  utf8_range::IsStructurallyValid(entry.second);
         });
}

WebResponse ErrorPage(const WebRequest& request, const absl::Status& status,
                      const v1::Member& reported = {}) {
  WebResponse response{.status = HttpStatusOf(status)};
  // A browser then asks for the token as a password.
  if (absl::IsUnauthenticated(status))
    response.headers["WWW-Authenticate"] = R"(Basic realm="Census")";
  if (absl::IsResourceExhausted(status)) {
    response.headers["Retry-After"] =
        absl::StrCat(absl::ToInt64Seconds(absl::Ceil(RetryDelayOf(status), absl::Seconds(1))));
  }
  if (request.is_post && IsUtf8(request)) {
    // The form comes back with all that was entered.
    Json form = FormFields(request, reported, response);
    form["problem"] = absl::IsAlreadyExists(status)
                          ? "this form has been sent before, with another text. Send it again to "
                            "file this as a second report"
                          : status.message();
    response.body = Render("report", form).value_or("The server failed.");
    return response;
  }
  const Json data = {{"status", response.status}, {"message", status.message()}};
  if (request.path.ends_with(".json")) {
    response.type = kJson;
    response.body = data.dump(-1, ' ', false, Json::error_handler_t::replace);
  } else {
    response.body = Render("error", data).value_or("The server failed.");
  }
  return response;
}

absl::StatusOr<Json> ActivityOf(Scheduler& scheduler) {
  ASSIGN_OR_RETURN(const TaskFeed::Activity activity, scheduler.GetActivity());
  return Json{{"jobs_in_last_minute", activity.jobs_in_last_minute},
              {"waiting_jobs", activity.waiting_jobs},
              {"waiting_submissions", activity.waiting_submissions},
              {"busy_workers", activity.busy_workers},
              {"workers", activity.workers}};
}

// What templates/progress.html reads. A page is out of date once its `version` is no longer that
// of /activity.json.
Json ProgressView(const Censuses::Progress& progress, const std::string& census) {
  return {{"census", census},
          {"submissions", progress.submissions},
          {"jobs", progress.jobs},
          {"version",
           absl::StrCat(progress.update_time, "-", progress.submissions, "-", progress.jobs)}};
}

absl::StatusOr<int> PageNumber(const WebRequest& request) {
  int page = 1;
  if (request.parameters.contains("page") && !absl::SimpleAtoi(request.Parameter("page"), &page))
    return absl::InvalidArgumentError("the page must be a number");
  return page;
}

// The first of two members to compare, if the reader has picked one.
absl::StatusOr<Json> Picked(const WebRequest& request, Censuses& store) {
  const std::string id = request.Parameter("a");
  if (id.empty()) return Json();
  ASSIGN_OR_RETURN(const wire::Result picked, store.GetMember(id));
  return Mention(picked.member());
}

absl::StatusOr<Json> WithSuccessors(const v1::ListCorrectionsResponse& list, Censuses& store) {
  Json view = View(list);
  for (size_t index = 0; const v1::Correction& correction : list.corrections()) {
    ASSIGN_OR_RETURN(view["corrections"][index++]["successors"],
                     store.ListSuccessors(correction.member_id()));
  }
  return view;
}

}  // namespace

WebResponse Site::Respond(const WebRequest& request) {
  Reply reply = Admit(request);
  WebResponse response = reply.ok() ? *std::move(reply) : ErrorPage(request, reply.status());
  response.headers.insert({{"Content-Security-Policy",
                            "default-src 'self'; img-src data:; base-uri 'none'; form-action "
                            "'self'; frame-ancestors 'none'"},
                           {"X-Content-Type-Options", "nosniff"},
                           {"Referrer-Policy", "same-origin"},
                           {"Cache-Control", "private, no-cache"}});
  return response;
}

Site::Reply Site::Admit(const WebRequest& request) {
  if (!IsUtf8(request)) return absl::InvalidArgumentError("the request is not UTF-8");
  // The same on every server, and an error's page needs its style too.
  if (const std::string_view path = request.path;
      path.starts_with("/static/") && Assets().contains(path.substr(1))) {
    return WebResponse{.type = path.ends_with(".css") ? "text/css" : "text/javascript",
                       .body = std::string(Assets().at(path.substr(1)))};
  }
  // A local scraper runs under an account of its own.
  const Credentials credentials = {
      .authorization = request.Header("authorization"),
      .is_own_user = [&] { return request.path == "/metrics" || request.is_own_user(); }};
  ASSIGN_OR_RETURN(
      const Admission::Pass pass,
      admission_.Admit(credentials, v1::ROLE_READ,
                       request.path == "/diff" ? CallKind::kAwaited : CallKind::kBrief));
  // Any site can point a name of its own at 127.0.0.1, and have a visitor's browser read from it.
  const bool is_open = !pass.caller.quota;
  if (const std::string host = request.Header("host");
      is_open && !any_host_ && !host.empty() && !IsLoopback(host)) {
    return absl::PermissionDeniedError(
        "a server without tokens answers only as localhost or a loopback address");
  }
  PageCall call(pass.caller, request);
  return Route(request, call);
}

Site::Reply Site::Route(const WebRequest& request, ApiCall& call) {
  std::string_view path = request.path;
  if (path == "/corrections/new") return Report(request, call);
  if (path == "/") return Index(request);
  if (path == "/activity.json") return Activity(request);
  if (path == "/metrics") return Scrape();
  if (path == "/diff") return Diff(request, call);
  if (path == "/corrections") return Corrections(request);
  if (path == "/findings") return Findings(request);
  if (path == "/robots.txt")
    return WebResponse{.type = "text/plain",
                       .body = "User-agent: *\nDisallow: /diff\nDisallow: /*&a=\n"};
  if (absl::ConsumePrefix(&path, "/census/")) return Census(request, std::string(path));
  if (absl::ConsumePrefix(&path, "/member/")) return Member(request, std::string(path));
  if (absl::ConsumePrefix(&path, "/paper/")) return Paper(request, std::string(path));
  if (absl::ConsumePrefix(&path, "/repository/")) return Repository(request, std::string(path));
  return absl::NotFoundError("there is no such page");
}

Site::Reply Site::Index(const WebRequest& request) {
  // First, so that the list is no older than its version.
  ASSIGN_OR_RETURN(const Censuses::Progress progress, store_.censuses().GetProgress(""));
  v1::ListCensusesRequest query;
  query.set_query(absl::StripAsciiWhitespace(request.Parameter("q")));
  query.set_page_token(request.Parameter("after"));
  v1::ListCensusesResponse list;
  RETURN_IF_ERROR(handlers_.Handle(query, list));
  Json data = View(list);
  for (size_t index = 0; const v1::CensusEntry& entry : list.censuses())
    data["censuses"][index++]["is_under_way"] = progress.censuses.contains(entry.name());
  data["query"] = query.query();
  data["progress"] = ProgressView(progress, "");
  ASSIGN_OR_RETURN(data["activity"], ActivityOf(scheduler_));
  ASSIGN_OR_RETURN(data["picked"], Picked(request, store_.censuses()));
  data["sources"] = Json();
  // A page that refreshes itself keeps its sources, which take long to search.
  if (!query.query().empty() && !request.parameters.contains("refresh")) {
    ASSIGN_OR_RETURN(const int page, PageNumber(request));
    const std::string base = absl::StrCat("/?q=", UrlEncode(query.query()),
                                          "&a=", UrlEncode(request.Parameter("a")), "&page=");
    ASSIGN_OR_RETURN(data["sources"],
                     SourceList({.value = query.query()}, page, base, store_.censuses()));
  }
  return Page("index", data);
}

Site::Reply Site::Activity(const WebRequest& request) {
  ASSIGN_OR_RETURN(Json activity, ActivityOf(scheduler_));
  const std::string census = request.Parameter("census");
  ASSIGN_OR_RETURN(const Censuses::Progress progress, store_.censuses().GetProgress(census));
  activity["version"] = ProgressView(progress, census)["version"];
  return WebResponse{.type = kJson, .body = activity.dump()};
}

WebResponse Site::Scrape() {
  return {.type = "text/plain; version=0.0.4; charset=utf-8",
          .body = metrics_.Render(scheduler_.LevelsToReport())};
}

WebResponse Site::RespondWithMetricsOnly(const WebRequest& request) {
  if (request.path == "/metrics") return Scrape();
  return {.status = 404, .type = "text/plain", .body = "This port has only /metrics.\n"};
}

Site::Reply Site::Census(const WebRequest& request, const std::string& name) {
  const std::string battery = request.Parameter("battery");
  absl::StatusOr<Censuses::Snapshot> found = store_.censuses().Get(name, battery);
  // A census's own name may end like that.
  if (!found.ok() && name.ends_with(".json")) {
    ASSIGN_OR_RETURN(const Censuses::Snapshot twin,
                     store_.censuses().Get(std::string(absl::StripSuffix(name, ".json")), battery));
    return WebResponse{.type = kJson, .body = JsonText(*twin.census)};
  }
  v1::Census awaited;
  awaited.set_name(name);
  awaited.set_battery(battery::Id());
  awaited.set_caveat(kCaveat);
  const v1::Census& census = found.ok() ? *found->census : awaited;
  ASSIGN_OR_RETURN(Censuses::Progress progress, store_.censuses().GetProgress(census.name()));
  // A census that waits for its first result has a page already.
  const bool is_awaited = absl::IsNotFound(found.status()) && progress.censuses.contains(name) &&
                          (battery.empty() || battery == awaited.battery());
  if (!is_awaited) RETURN_IF_ERROR(found.status());
  progress.update_time =
      google::protobuf::util::TimeUtil::TimestampToMicroseconds(census.update_time());

  ASSIGN_OR_RETURN(const int page, PageNumber(request));
  ASSIGN_OR_RETURN(const Json picked, Picked(request, store_.censuses()));
  ASSIGN_OR_RETURN(Json data, CensusPage(census, {.battery = battery,
                                                  .page = page,
                                                  .family = request.Parameter("family"),
                                                  .picked_id = request.Parameter("a")}));
  data["picked"] = picked;
  data["progress"] = ProgressView(progress, census.name());
  return Page("census", data);
}

Site::Reply Site::Member(const WebRequest& request, const std::string& id) {
  ASSIGN_OR_RETURN(Json data, MemberPage(id, request.Parameter("copy"), store_.censuses()));
  v1::ListCorrectionsRequest about;
  about.set_member_id(id);
  v1::ListCorrectionsResponse list;
  RETURN_IF_ERROR(handlers_.Handle(about, list));
  ASSIGN_OR_RETURN(const Json corrections, WithSuccessors(list, store_.censuses()));
  data["corrections"] = corrections["corrections"];
  return Page("member", data);
}

Site::Reply Site::Paper(const WebRequest& request, const std::string& id) {
  ASSIGN_OR_RETURN(const int page, PageNumber(request));
  ASSIGN_OR_RETURN(const Json sources, SourceList({.by = SourceQuery::By::kPaper, .value = id},
                                                  page, "?page=", store_.censuses()));
  ASSIGN_OR_RETURN(const v1::Paper imported, store_.papers().Get(id));
  if (sources["total"] == 0 && imported.title().empty())
    return absl::NotFoundError(absl::StrCat("there is nothing from '", id, "'"));
  Json paper = View(imported);
  for (const Json& member : sources["members"]) {
    if (paper["title"].is_null()) paper = member["sources"][0]["paper"];
  }
  return Page("members",
              {{"paper", paper}, {"sources", sources}, {"picked", Json()}, {"caveat", kCaveat}});
}

Site::Reply Site::Repository(const WebRequest& request, const std::string& name) {
  ASSIGN_OR_RETURN(const int page, PageNumber(request));
  ASSIGN_OR_RETURN(const Json sources,
                   SourceList({.by = SourceQuery::By::kRepository, .value = name}, page,
                              "?page=", store_.censuses()));
  if (sources["total"] == 0)
    return absl::NotFoundError(absl::StrCat("there is nothing from '", name, "'"));
  return Page("members", {{"paper", Json()},
                          {"repository", name},
                          {"sources", sources},
                          {"picked", Json()},
                          {"caveat", kCaveat}});
}

Site::Reply Site::Findings(const WebRequest& request) {
  const std::string name = request.Parameter("kind");
  v1::ListMembersRequest query;
  v1::ListMembersResponse list;
  if (!name.empty()) {
    const std::optional<v1::FindingKind> kind = FindingKindNamed(name);
    if (!kind) return absl::NotFoundError(absl::StrCat("there is no finding '", name, "'"));
    query.set_finding(*kind);
    query.set_census(request.Parameter("census"));
    query.set_battery(request.Parameter("battery"));
    query.set_page_token(request.Parameter("after"));
    RETURN_IF_ERROR(handlers_.Handle(query, list));
  }
  Json data = View(list);
  data["query"] = View(query);
  for (int kind = 1; kind <= v1::FindingKind_MAX; ++kind)
    data["kinds"].push_back(Spoken(static_cast<v1::FindingKind>(kind)));
  return Page("findings", data);
}

Site::Reply Site::Diff(const WebRequest& request, ApiCall& call) {
  v1::DiffRequest query;
  query.mutable_a()->set_member_id(absl::StripAsciiWhitespace(request.Parameter("a")));
  query.mutable_b()->set_member_id(absl::StripAsciiWhitespace(request.Parameter("b")));
  v1::DiffResponse answer;
  RETURN_IF_ERROR(handlers_.Handle(query, answer, call));
  return Page("diff", View(answer));
}

Site::Reply Site::Corrections(const WebRequest& request) {
  v1::ListCorrectionsRequest query;
  query.set_page_token(request.Parameter("after"));
  v1::ListCorrectionsResponse list;
  RETURN_IF_ERROR(handlers_.Handle(query, list));
  ASSIGN_OR_RETURN(const Json data, WithSuccessors(list, store_.censuses()));
  return Page("corrections", data);
}

Site::Reply Site::Report(const WebRequest& request, ApiCall& call) {
  if (request.is_post) RETURN_IF_ERROR(CheckPost(request));
  v1::GetMemberRequest query;
  query.set_id(request.Parameter("member"));
  v1::GetMemberResponse found;
  if (!query.id().empty()) RETURN_IF_ERROR(handlers_.Handle(query, found));

  if (!request.is_post) {
    WebResponse response;
    const Json form = FormFields(request, found.member(), response);
    return Page("report", form, std::move(response));
  }
  const absl::StatusOr<v1::CreateCorrectionRequest> entered = ReadForm(request, found.member());
  v1::CreateCorrectionResponse created;
  const absl::Status status =
      entered.ok() ? handlers_.Handle(*entered, created, call) : entered.status();
  if (!status.ok()) return ErrorPage(request, status, found.member());
  return WebResponse{.status = 303,
                     .headers = {{"Location", "/corrections#c" + created.correction().id()}}};
}

}  // namespace census
