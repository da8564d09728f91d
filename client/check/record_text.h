// The parts of a Record as inline TOML tables. The keys are the fields' names, and a field that is
// not set is left out. A few messages are written into their parent's table, to keep lines short.

#pragma once

#include <string>

#include <google/protobuf/message.h>

#include "client/project/toml_reading.h"

namespace census::client {

// One line, but for lists with an item for each tensor.
std::string InlineTable(const google::protobuf::Message& message);

// The reverse, up to the digits that were written. Throws Error, with the line.
void ReadInlineTable(const toml::node& node, google::protobuf::Message& message);

}  // namespace census::client
