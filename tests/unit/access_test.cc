#include <absl/synchronization/notification.h>
#include <gmock/gmock.h>

#include "proto/support/loopback.h"
#include "server/access/quotas.h"
#include "server/api/stall_watch.h"
#include "server/core/bounded_parse.h"
#include "server/core/messages.h"
#include "server/core/overload.h"

namespace census {
namespace {

using testing::HasSubstr;

Caller Limited(const std::string& name, int rate = 60) {
  return {.name = name, .quota = {{.requests_per_minute = rate}}};
}

TEST(RateLimiter, AllowsAMinuteAtOnceAndThenOneAfterEachDelay) {
  RateLimiter rates;
  const absl::Time start = absl::FromUnixSeconds(1000);
  for (int i = 0; i < 6; ++i) ASSERT_TRUE(rates.Take(Limited("a", 6), start).ok());
  EXPECT_EQ(RetryDelayOf(rates.Take(Limited("a", 6), start + absl::Seconds(3))), absl::Seconds(7));
  EXPECT_TRUE(rates.Take(Limited("b", 6), start).ok());
  EXPECT_TRUE(rates.Take(Limited("a", 6), start + absl::Seconds(10)).ok());
  EXPECT_FALSE(rates.Take(Limited("a", 6), start + absl::Seconds(10)).ok());
}

TEST(Slots, OneTokenGetsAQuarterAndASlotComesBack) {
  Slots slots(4, "watchers");
  std::vector<Slots::Held> held = {slots.Take(Limited("a")).value()};
  EXPECT_THAT(slots.Take(Limited("a")).status().message(), HasSubstr("'a' is at its limit of 1"));
  for (const char* name : {"b", "c", "d"}) held.push_back(slots.Take(Limited(name)).value());
  EXPECT_THAT(slots.Take(Limited("e")).status().message(), HasSubstr("limit of 4 watchers"));
  held.erase(held.begin());
  EXPECT_TRUE(slots.Take(Limited("a")).ok());
}

TEST(StallWatch, CancelsATransferThatNeverEnds) {
  StallWatch stalls(absl::Milliseconds(10));
  absl::Notification cancelled;
  EXPECT_FALSE(
      stalls.Run([&] { return !cancelled.WaitForNotificationWithTimeout(absl::Minutes(1)); },
                 [&] { cancelled.Notify(); }));
}

TEST(Loopback, IsOnlyWhatCannotLeaveTheMachine) {
  for (const char* address :
       {"127.0.0.1:1", "127.8.9.1", "LOCALHOST:0", "[::1]:80", "[::1]", "unix:/run/census"})
    EXPECT_TRUE(IsLoopback(address)) << address;
  for (const char* address : {"0.0.0.0:1", "[::]:1", ":1", "127.0.0.1.example:1",
                              "localhost.example", "unix.example:1", "["})
    EXPECT_FALSE(IsLoopback(address)) << address;
}

TEST(ParseBounded, CountsFieldsAtAnyDepth) {
  wire::ChildMessage sent;
  for (int i = 0; i < 9; ++i) sent.mutable_probed()->add_probes();
  wire::ChildMessage parsed;
  EXPECT_TRUE(ParseBounded(sent.SerializeAsString(), parsed, 10).ok());
  EXPECT_EQ(parsed.probed().probes_size(), 9);
  EXPECT_THAT(ParseBounded(sent.SerializeAsString(), parsed, 9).message(),
              HasSubstr("over 9 fields"));
}

}  // namespace
}  // namespace census
