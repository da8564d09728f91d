// census.lock. What can be read must also be written and read again without a change.

#include "client/check/lock.h"

#include "client/errors.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace client = census::client;
  namespace fuzz = census::fuzz;
  std::string text;
  try {
    const client::Lock lock =
        client::ParseLock(client::BeforeConflicts(fuzz::TextOf(data, size)), "census.lock");
    // An older one has no records to write.
    if (lock.version != client::kLockVersion) return 0;
    text = client::LockText(lock);
  } catch (const client::Error& error) {
    fuzz::Require(error.exit() == client::Exit::kBadInput);
    return 0;
  }
  fuzz::Require(client::LockText(client::ParseLock(text, "census.lock")) == text);
  return 0;
}
