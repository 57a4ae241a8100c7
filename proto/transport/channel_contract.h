#ifndef MVX_PROTO_TRANSPORT_CHANNEL_CONTRACT_H_
#define MVX_PROTO_TRANSPORT_CHANNEL_CONTRACT_H_

#include <functional>
#include <memory>

#include "gtest/gtest.h"
#include "proto/transport/channel.h"

namespace mvx {

struct ChannelPair {
  std::unique_ptr<Channel> leader;
  std::unique_ptr<Channel> follower;
};

// What every transport promises. A transport's test instantiates this suite with a function that
// returns two connected channels, neither of them started.
class ChannelContract : public testing::TestWithParam<std::function<ChannelPair()>> {};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_CHANNEL_CONTRACT_H_
