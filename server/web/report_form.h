// The one form of the site: templates/report.html.
//
// Another site can make a browser post it, but can't read or set our cookie. So a post must repeat
// the cookie's value, and must not be marked by the browser as coming from elsewhere.

#pragma once

#include <string>

#include "census/v1/service.pb.h"
#include "server/web/http_server.h"
#include "server/web/view.h"

namespace census {

// The form's fields, with what `request` has entered, and its cookie in `response`. `member` may
// be empty.
Json FormFields(const WebRequest& request, const v1::Member& member, WebResponse& response);

// Returns PERMISSION_DENIED for a post from another site.
absl::Status CheckPost(const WebRequest& request);

v1::CreateCorrectionRequest ReadForm(const WebRequest& request, const v1::Member& member);

}  // namespace census
