#include "server/web/report_form.h"

#include <algorithm>
#include <random>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "proto/support/sha256.h"
#include "server/core/limits.h"

namespace census {
namespace {

constexpr std::string_view kCookie = "census_form=";

std::string NewToken() {
  std::random_device random;
  return HashOf({absl::StrCat(random(), ",", random(), ",", random(), ",", random())});
}

// Empty if there is none of ours.
std::string TokenInCookie(const WebRequest& request) {
  const std::string cookies = request.Header("cookie");
  for (std::string_view cookie : absl::StrSplit(cookies, "; ")) {
    if (absl::ConsumePrefix(&cookie, kCookie) && IsSha256(cookie)) return std::string(cookie);
  }
  return "";
}

// Calls `visit(field, is_init, argument)` for the arguments that a text box can change.
template <typename Visit>
void ForEachScalar(const v1::Member& member, Visit visit) {
  for (const bool is_init : {true, false}) {
    for (const v1::Argument& argument :
         is_init ? member.arguments().init() : member.arguments().call()) {
      if (argument.value().has_python())
        visit((is_init ? "init." : "call.") + argument.name(), is_init, argument);
    }
  }
}

std::string Entered(const WebRequest& request, const std::string& name) {
  return absl::StrReplaceAll(absl::StripAsciiWhitespace(request.Parameter(name)), {{"\r\n", "\n"}});
}

}  // namespace

Json FormFields(const WebRequest& request, const v1::Member& member, WebResponse& response) {
  std::string token = TokenInCookie(request);
  if (token.empty()) token = NewToken();
  // Under Strict, a link from another site would bring no cookie, and the new one would spoil every
  // form that is open.
  response.headers["Set-Cookie"] = absl::StrCat(kCookie, token, "; Path=/; HttpOnly; SameSite=Lax");
  const std::string member_id = request.Parameter("member");
  Json fields = {{"token", token},
                 {"request_id", NewToken()},
                 {"member_id", member_id.empty() ? Json() : Json(member_id)},
                 {"member", member.id().empty() ? Json() : View(member)},
                 {"max_characters", limits::kTextCharacters},
                 {"problem", nullptr},
                 {"arguments", Json::array()}};
  for (const char* name :
       {"census", "text", "reporter", "proposal", "paper_id", "paper_title", "repository"}) {
    fields[name] = request.Parameter(name);
  }
  const auto add = [&](const std::string& field, const std::string& value) {
    fields["arguments"].push_back({{"name", field}, {"value", value}});
  };
  ForEachScalar(member, [&](const std::string& field, bool /*is_init*/,
                            const v1::Argument& argument) {
    add(field, request.parameters.contains(field) && request.is_post ? request.Parameter(field)
                                                                     : argument.value().python());
  });
  for (const auto& [field, value] : request.parameters) {
    if (member.id().empty() && (field.starts_with("init.") || field.starts_with("call.")))
      add(field, value);
  }
  return fields;
}

absl::Status CheckPost(const WebRequest& request) {
  if (request.is_cut) {
    return absl::OutOfRangeError(
        absl::StrCat("the text is so long that only its start was read. A report may have ",
                     limits::kTextCharacters, " characters"));
  }
  const std::string site = request.Header("sec-fetch-site");
  const std::string origin = request.Header("origin");
  // Browsers send the first only over HTTPS and to loopback. Unlike the second, a proxy can't spoil
  // it.
  const bool is_own = site.empty()
                          ? origin.empty() || origin.ends_with("://" + request.Header("host"))
                          : site == "same-origin";
  const std::string token = TokenInCookie(request);
  if (is_own && !token.empty() && token == request.Parameter("token")) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "this form was not sent from this site, or its cookie is gone. If you wrote this, allow "
      "cookies and send it again");
}

absl::StatusOr<v1::CreateCorrectionRequest> ReadForm(const WebRequest& request,
                                                     const v1::Member& member) {
  v1::CreateCorrectionRequest create;
  create.set_request_id(request.Parameter("request_id"));
  v1::Correction& correction = *create.mutable_correction();
  correction.set_census(request.Parameter("census"));
  correction.set_member_id(request.Parameter("member"));
  correction.set_text(Entered(request, "text"));
  correction.set_reporter(Entered(request, "reporter"));
  const std::string proposal = request.Parameter("proposal");
  if (proposal == "withdraw") correction.mutable_proposal()->mutable_withdrawal();
  if (proposal == "paper" || proposal == "no_paper") {
    correction.mutable_proposal()->mutable_paper_change()->set_repository(
        request.Parameter("repository"));
  }
  if (proposal == "paper") {
    v1::Paper& paper = *correction.mutable_proposal()->mutable_paper_change()->mutable_paper();
    paper.set_id(Entered(request, "paper_id"));
    paper.set_title(Entered(request, "paper_title"));
    if (paper.id().empty())
      return absl::InvalidArgumentError("give the paper's id, or choose “It belongs to no paper”");
  }
  if (proposal == "rerun") {
    v1::Arguments& arguments = *correction.mutable_proposal()->mutable_rerun()->mutable_arguments();
    ForEachScalar(
        member, [&](const std::string& field, bool is_init, const v1::Argument& argument) {
          const std::string entered = Entered(request, field);
          if (entered.empty() || entered == argument.value().python()) return;
          v1::Argument& changed = *(is_init ? arguments.add_init() : arguments.add_call());
          changed.set_name(argument.name());
          changed.mutable_value()->set_python(entered);
        });
  }
  return create;
}

}  // namespace census
