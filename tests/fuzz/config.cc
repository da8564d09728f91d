// census.toml. Any exception but Error, which has a message for users, is a failure.

#include "client/project/config.h"

#include "client/errors.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = census::fuzz;
  try {
    const auto config = census::client::ReadConfig(fuzz::FileWith(fuzz::TextOf(data, size)));
    for (const auto& entry : config.implementations)
      fuzz::Require(!entry.declaration.symbol().empty());
  } catch (const census::client::Error& error) {
    fuzz::Require(error.exit() == census::client::Exit::kBadInput);
  }
  return 0;
}
