// Turns the API's messages into what templates read.

#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>

#include "census/v1/census.pb.h"

namespace census {

using Json = nlohmann::json;

// Every field, under its name in the proto. An empty string or an absent message is null, so that
// a template can test it. Enums are in words, and times are dates. Some messages gain fields with
// their phrases and links: see view.cc.
Json View(const google::protobuf::Message& message);

// Null if it is empty.
Json Text(std::string text);

// The member's page, with the code of this copy.
std::string LinkTo(const v1::Member& member, const v1::Source& source);
// Its id, and the place and the link of its first source.
Json Mention(const v1::Member& member);

inline constexpr int kPageSize = 100;

// What templates/pager.html reads. `base` is a page's address up to its number, which counts from
// 1. Returns NOT_FOUND if a list of so many items has no such page.
absl::StatusOr<Json> Paging(int page, int items, const std::string& base);

}  // namespace census
