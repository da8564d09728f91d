// Arguments, as a caller or a job gives them, and the bucket's key that they make.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "server/core/arguments.h"
#include "server/core/battery.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutation.h"

namespace census::fuzz {
namespace {

// Arrays of other shapes or dtypes must never share a bucket, so the key has to give both back.
void ReadBack(std::string_view& key, const v1::Array& array) {
  const int rank = array.shape_size();
  Require(absl::ConsumePrefix(&key, absl::StrCat(rank, "/")));
  key.remove_prefix(key.find('/'));
  Require(absl::ConsumePrefix(&key, "/" + array.dtype()));
  if (!absl::ConsumePrefix(&key, absl::StrCat("[", absl::StrJoin(array.shape(), ","), "]")))
    Require(std::ranges::equal(array.shape(), battery::StandardShape(rank)));
  Require(key.empty() || absl::ConsumePrefix(&key, ","));
}

void Check(std::string_view bytes) {
  v1::Arguments arguments;
  if (!arguments.ParseFromString(bytes) || !ValidateArguments(arguments).ok()) return;
  const std::string key = BucketKey(arguments);
  // It becomes a metric's label.
  Require(key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789/,[]") == std::string::npos);
  std::string_view rest = key;
  for (const v1::Array& array : CallArrays(arguments)) ReadBack(rest, array);
  Require(rest.empty() && !ArgumentsIdentity(arguments).empty());
}

}  // namespace
}  // namespace census::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  census::fuzz::Check(census::fuzz::TextOf(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  census::v1::Arguments arguments;
  if (random() % 4 == 0 || !arguments.ParseFromString(census::fuzz::TextOf(data, size)))
    return LLVMFuzzerMutate(data, size, max_size);
  census::fuzz::Mutate(arguments, random);
  return arguments.SerializeAsString().copy(reinterpret_cast<char*>(data), max_size);
}
