// Turns the API's messages into what templates read.

#pragma once

#include <nlohmann/json.hpp>

#include <google/protobuf/message.h>

namespace census {

using Json = nlohmann::json;

// Every field, under its name in the proto. An empty string or an absent message is null, so that
// a template can test it. Enums are in words, and times are dates. Some messages gain fields with
// their phrases and links: see view.cc.
Json View(const google::protobuf::Message& message);

}  // namespace census
