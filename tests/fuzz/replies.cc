// All that the server does with the bytes on a job's socket: two runs, their census and their diff.

#include <sys/socket.h>

#include <cstring>

#include "server/core/alignment.h"
#include "server/core/bounded_parse.h"
#include "server/core/clusters.h"
#include "server/core/places.h"
#include "server/core/result.h"
#include "server/core/transcript.h"
#include "server/core/verdict.h"
#include "server/core/versions.h"
#include "server/ipc/channel.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutation.h"

namespace census::fuzz {
namespace {

// Up to the first frame that is malformed. The bytes must fit in a socket's buffer.
std::vector<wire::ChildMessage> Receive(std::string_view bytes) {
  auto [ours, theirs] = SocketPair().value();
  Require(send(theirs.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) == std::ssize(bytes));
  theirs.Close();
  Channel channel(std::move(ours));
  std::vector<wire::ChildMessage> messages;
  for (wire::ChildMessage message; channel.Receive(message).ok();) messages.push_back(message);
  return messages;
}

void CheckFieldCount(std::string_view bytes) {
  wire::ChildMessage counted;
  const auto too_few = static_cast<int64_t>(bytes.size() / 4);
  if (ParseBounded(bytes, counted, too_few).ok())
    Require(wire::ChildMessage().ParseFromString(bytes));
}

Examined Examine(Transcript& said, const std::string& code_sha,
                 std::vector<wire::Result>& results) {
  said.NoteLoss();
  wire::Result result = ResultOfRun(said.answer);
  if (result.member().outcome() == v1::OUTCOME_COMPARED) {
    RecordProbes(said.probing, result);
    Require(result.member().family().empty() != result.member().no_family_reason().empty());
  }
  wire::Implementation implementation;
  implementation.set_code_sha(code_sha);
  EnterInCensus(implementation, {}, *result.mutable_member());
  DescribeAs(implementation, result);
  Require(result.member().outcome() != v1::OUTCOME_UNSPECIFIED &&
          !BehaviourOf(result.member()).empty());
  return {.member = results.emplace_back(std::move(result)).member(), .probing = said.probing};
}

void Serve(std::string_view bytes) {
  if (bytes.size() > sizeof(uint32_t))
    CheckFieldCount(bytes.substr(sizeof(uint32_t), static_cast<uint8_t>(bytes[0])));
  std::array<Transcript, 2> said;
  for (size_t run = 0; wire::ChildMessage& message : Receive(bytes)) {
    if (message.has_finished()) run = 1;
    said.at(run).Add(message);
  }
  std::vector<wire::Result> results;
  const Examined a = Examine(said[0], "a", results);
  const Examined b = Examine(said[1], "b", results);
  Require(AssembleCensus({}, std::move(results)).summary().examined_count() == 2);
  v1::Diff diff = Judge(a, b, ToleranceFor(a, b));
  if (diff.verdict() == v1::VERDICT_DIFFERENT)
    Reconsider(a.probing, b.probing, /*have_one_layout=*/false, ToleranceFor(a, b), diff);
  JudgeLayouts(a, b, /*is_read_differently=*/false, ToleranceFor(a, b), diff);
  Hearing hearing{.tolerance = ToleranceFor(a, b), .versions = true};
  for (const auto& [side, testimony] : {std::pair(&a, &hearing.a), std::pair(&b, &hearing.b)}) {
    testimony->plan = side->probing.plan();
    testimony->observed.assign(side->probing.observed().begin(), side->probing.observed().end());
  }
  ChooseProbes(hearing);
  AddObserved(hearing, diff);
  AddDescribed(hearing, diff);
  JudgeVersions(diff);
  RecordOf(hearing.a);
  Align(a.probing.trace(), b.probing.trace(), ToleranceFor(a, b));
}

std::string WithOneFieldChanged(std::string_view bytes, std::minstd_rand& random) {
  std::vector<wire::ChildMessage> messages = Receive(bytes);
  if (messages.empty() || random() % 16 == 0) messages.emplace_back();
  Mutate(messages[random() % messages.size()], random);
  std::string frames;
  for (const wire::ChildMessage& message : messages) {
    const auto size = static_cast<uint32_t>(message.ByteSizeLong());
    frames.append(reinterpret_cast<const char*>(&size), sizeof(size));
    frames += message.SerializeAsString();
  }
  return frames;
}

}  // namespace
}  // namespace census::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  census::fuzz::Serve(census::fuzz::TextOf(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  return census::fuzz::WithOneFieldChanged(census::fuzz::TextOf(data, size), random)
      .copy(reinterpret_cast<char*>(data), max_size);
}
