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

// The form's fields, with what `request` has entered, and its cookie in `response`. `member` is
// empty if there is none, or if the caller may not see it.
Json FormFields(const WebRequest& request, const v1::Member& member, WebResponse& response);

// Returns PERMISSION_DENIED for a post from another site, and OUT_OF_RANGE for one that was cut.
absl::Status CheckPost(const WebRequest& request);

// Returns INVALID_ARGUMENT for a proposal that isn't filled in.
absl::StatusOr<v1::CreateCorrectionRequest> ReadForm(const WebRequest& request,
                                                     const v1::Member& member);

}  // namespace census
