#include "server/core/bounded_parse.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace census {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Takes one from `budget` for each field. Returns false once it is used up, or at malformed bytes.
bool CountFields(CodedInputStream& input, const Descriptor& type, int64_t& budget) {
  while (const uint32_t tag = input.ReadTag()) {
    const WireFormatLite::WireType wire_type = WireFormatLite::GetTagWireType(tag);
    // No message of ours has a group, and skipping one would hide its fields.
    if (--budget < 0 || wire_type == WireFormatLite::WIRETYPE_START_GROUP) return false;
    const auto* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (field == nullptr || field->message_type() == nullptr ||
        wire_type != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) return false;
      continue;
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size)) return false;
    const auto [outer_limit, depth_left] = input.IncrementRecursionDepthAndPushLimit(size);
    if (depth_left < 0 || !CountFields(input, *field->message_type(), budget) ||
        !input.DecrementRecursionDepthAndPopLimit(outer_limit)) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::Status ParseBounded(std::string_view bytes, google::protobuf::Message& message,
                          int64_t max_fields) {
  int64_t budget = max_fields;
  CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                         static_cast<int>(bytes.size()));
  const bool is_small = std::ssize(bytes) <= budget;
  if ((is_small || CountFields(input, *message.GetDescriptor(), budget)) &&
      message.ParseFromString(bytes)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(budget < 0
                                        ? absl::StrCat("a message has over ", max_fields, " fields")
                                        : "a message doesn't parse");
}

}  // namespace census
