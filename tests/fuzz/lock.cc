// census.lock. What can be read must also be written and read again without a change.

#include "client/check/lock.h"

#include "client/errors.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace client = census::client;
  namespace fuzz = census::fuzz;
  std::string text;
  try {
    text = client::LockText(client::ReadLock(fuzz::FileWith(fuzz::TextOf(data, size))));
  } catch (const client::Error& error) {
    fuzz::Require(error.exit() == client::Exit::kBadInput);
    return 0;
  }
  fuzz::Require(client::LockText(client::ReadLock(fuzz::FileWith(text))) == text);
  return 0;
}
