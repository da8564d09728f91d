#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "census/v1/arguments.pb.h"

namespace census {

// Returns INVALID_ARGUMENT, naming the argument. The functions below need valid arguments.
// With `awaits_fit`, an array that is left to the fit to shrink may be of any size.
absl::Status ValidateArguments(const v1::Arguments& arguments, bool awaits_fit = false);

// Those that aren't left at their defaults.
v1::Arguments Passed(v1::Arguments arguments);

// The call's arrays in positional order, tuples flattened.
std::vector<v1::Array> CallArrays(const v1::Arguments& arguments);
// For each of those, the name of the argument that holds it.
std::vector<std::string> ArrayNames(const v1::Arguments& arguments);

// Such as "3/float/float32,2/bool/bool[2,4]". Empty if the call takes no array.
std::string BucketKey(const v1::Arguments& arguments);

// Returns its bytes, with maps in order. Another protobuf release may write other bytes.
std::string Canonical(const google::protobuf::MessageLite& message);

// Equal for arguments that pass the same values, wherever these came from.
std::string ArgumentsIdentity(const v1::Arguments& arguments);
// The same for those of the constructor alone.
std::string ConstructorIdentity(const v1::Arguments& arguments);

}  // namespace census
