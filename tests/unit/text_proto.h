#pragma once

#include <string_view>

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

namespace census {

template <typename Message>
Message Parse(std::string_view text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

}  // namespace census
