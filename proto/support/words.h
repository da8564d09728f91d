// Small pieces of wording that reports, pages and messages share.

#pragma once

#include <string>
#include <string_view>

#include "census/v1/census.pb.h"

namespace census {

// "1 paper", "2 papers". `plural` is needed only where adding an s is wrong.
std::string Count(int count, std::string_view noun, std::string_view plural = "");

// With control characters and broken UTF-8 escaped, so that it can't steer a terminal.
std::string Printable(std::string_view text);

// "OUTCOME_TIMED_OUT" becomes "timed out".
std::string Spoken(std::string_view enum_name, std::string_view prefix);
std::string Spoken(v1::Outcome outcome);

// FILE:LINE, or FILE for line 0.
std::string Place(std::string_view path, int line);

// "[2, 4, 8]"
std::string ShapeText(const google::protobuf::RepeatedField<int32_t>& shape);

}  // namespace census
