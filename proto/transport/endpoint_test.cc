#include "proto/transport/endpoint.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mvx {
namespace {

TEST(EndpointTest, ReadsAListAsPeopleTypeIt) {
  const absl::StatusOr<std::vector<Endpoint>> endpoints =
      ParseEndpoints(" hostB, HOSTC:80 ,[::1]:7411,0:0::2 [FE80::A],10.0.0.2,");
  ASSERT_TRUE(endpoints.ok());
  std::vector<std::string> texts;
  for (const Endpoint& endpoint : *endpoints) texts.push_back(endpoint.ToString());
  EXPECT_THAT(texts, testing::ElementsAre("hostB:7410", "HOSTC:80", "[::1]:7411", "[::2]:7410",
                                          "[fe80::a]:7410", "10.0.0.2:7410"));
}

TEST(EndpointTest, RefusesNonsense) {
  for (const char* text : {"", ",", ":80", "a:", "a:0", "a:-1", "a:65536", "a:http", "[::1", "[a]",
                           "[::1]80", "a:b:c", "../a", "http://a", "a,A:7410"}) {
    EXPECT_FALSE(ParseEndpoints(text).ok()) << text;
  }
}

TEST(EndpointTest, ListenerMayLeaveHostAndPortOpen) {
  EXPECT_EQ(ParseListenEndpoint(":80").value().ToString(), ":80");
  EXPECT_EQ(ParseListenEndpoint("127.0.0.1:0").value().port, 0);
  EXPECT_FALSE(ParseListenEndpoint("").ok());
}

TEST(EndpointTest, ShowsAMappedAddressAsIpv4) {
  EXPECT_EQ(Resolve({"::ffff:127.0.0.1", 80}).value().front().ToEndpoint().ToString(),
            "127.0.0.1:80");
}

}  // namespace
}  // namespace mvx
