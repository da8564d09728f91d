// A check's results, for people and for CI systems.

#pragma once

#include <string>

#include "census/v1/check.pb.h"
#include "client/report/document.h"

namespace census::client {

// `advice` is a closing paragraph, if it is not empty, with code in backticks. JSON leaves it out.
std::string CheckReportText(const v1::CheckReport& report, std::string_view advice, Format format);

// A test case for each implementation.
std::string JunitXml(const v1::CheckReport& report);
// One test case, for a check that could not be made.
std::string JunitXmlOfError(std::string_view message);

// A workflow command for each problem.
std::string GithubAnnotations(const v1::CheckReport& report);

}  // namespace census::client
