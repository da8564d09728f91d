#include "server/ipc/channel.h"

#include <unistd.h>

#include <array>
#include <thread>

#include <gtest/gtest.h>

#include "server/core/messages.h"

namespace census {
namespace {

TEST(Channel, CarriesAMessageLargerThanTheSocketsBuffer) {
  auto sockets = SocketPair().value();
  wire::FileChunk sent;
  sent.set_data(std::string(size_t{3} << 20U, 'x'));
  const std::jthread sender(
      [&] { EXPECT_TRUE(Channel(std::move(sockets.second)).Send(sent).ok()); });
  wire::FileChunk received;
  EXPECT_TRUE(Channel(std::move(sockets.first)).Receive(received).ok());
  EXPECT_TRUE(received.data() == sent.data());
}

absl::Status ReceiveBytes(std::string_view bytes) {
  auto [near, far] = SocketPair().value();
  EXPECT_EQ(write(far.get(), bytes.data(), bytes.size()), std::ssize(bytes));
  far.Close();
  wire::ChildMessage message;
  return Channel(std::move(near)).Receive(message);
}

TEST(Channel, TellsGarbageFromAPeerThatLeft) {
  using namespace std::string_view_literals;
  EXPECT_TRUE(absl::IsDataLoss(ReceiveBytes("\xff\xff\xff\xff")));
  EXPECT_TRUE(absl::IsDataLoss(ReceiveBytes("\x01\0\0\0\xff"sv)));
  EXPECT_TRUE(absl::IsUnavailable(ReceiveBytes("\x09\0\0\0ab"sv)));
}

}  // namespace
}  // namespace census
