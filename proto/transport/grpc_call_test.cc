// What each end makes of HTTP/2 that no mvx would send. The peer here writes frames by hand.

#include "proto/transport/grpc_call.h"

#include <future>
#include <memory>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_stream.h"
#include "proto/transport/grpc_testing.h"
#include "proto/transport/pump.h"

namespace mvx {
namespace {

using testing::HasSubstr;
using Fields = std::initializer_list<std::pair<std::string, std::string>>;
using enum absl::StatusCode;

std::string Settings() { return Http2Frame(NGHTTP2_SETTINGS, 0, 0, ""); }

std::string Headers(Fields fields, char flags = 0, uint32_t stream = 1) {
  return Http2Frame(NGHTTP2_HEADERS, static_cast<char>(NGHTTP2_FLAG_END_HEADERS | flags), stream,
                    Http2Fields(fields));
}

std::string LastHeaders(Fields fields) { return Headers(fields, NGHTTP2_FLAG_END_STREAM); }

std::string Part(const std::string& part) { return Http2Frame(NGHTTP2_DATA, 0, 1, Prefixed(part)); }

std::string Admission() {
  return Headers({{":status", "200"}, {"content-type", "application/grpc"}}) + Part("\x40\1");
}

std::string Reset(uint32_t error) { return Http2Frame(NGHTTP2_RST_STREAM, 0, 1, BigEndian(error)); }

std::string Goaway(uint32_t last_stream, uint32_t error, const std::string& remark = "") {
  return Http2Frame(NGHTTP2_GOAWAY, 0, 0, BigEndian(last_stream) + BigEndian(error) + remark);
}

std::string Request(const std::string& type, uint32_t stream = 1) {
  return Headers({{":method", "POST"},
                  {":scheme", "https"},
                  {":path", "/"},
                  {":authority", "a"},
                  {"content-type", type}},
                 0, stream);
}

void Say(TlsConnection& peer, const std::string& bytes) {
  EXPECT_EQ(peer.Write(bytes), absl::OkStatus());
  EXPECT_EQ(peer.Flush(), absl::OkStatus());
}

// Runs a channel until it closes. Returns its messages, and the reason.
std::pair<std::string, absl::Status> Drain(std::unique_ptr<Channel> channel) {
  std::string messages;
  std::promise<absl::Status> closed;
  channel->Start({[&](const std::string& message) { messages += message; },
                  [&](absl::Status reason) { closed.set_value(std::move(reason)); }});
  const absl::Status reason = closed.get_future().get();
  channel = nullptr;
  return {messages, reason};
}

// A leader, and a server that answers its request with `frames`.
class Scripted {
 public:
  explicit Scripted(const std::string& frames) {
    auto connected = hosts_.Connect(hosts_.address());
    const absl::Time deadline = absl::Now() + kGrpcTestTimeout;
    server_ =
        TlsConnection::AsFollower(hosts_.AwaitConnection(), hosts_.follower, deadline).value();
    // The leader sends its request in one go with this preface.
    while (server_.Read().value().empty()) {
      AwaitSocket(server_.socket(), POLLIN, deadline);
      server_.Fill().value();
    }
    Say(server_, Settings() + frames);
    leader_ = connected.get();
  }

  absl::Status connection() const { return leader_.status(); }

  // What the leader gets if the server now hangs up.
  std::pair<std::string, absl::Status> Outcome() {
    shutdown(server_.socket(), SHUT_WR);
    return Drain(std::move(leader_).value());
  }

 private:
  const GrpcHosts hosts_;
  TlsConnection server_;
  absl::StatusOr<std::unique_ptr<Channel>> leader_;
};

TEST(GrpcCallTest, LeaderSaysWhatAnsweredInPlaceOfAFollower) {
  const auto http = [](const char* status) {
    return Headers({{":status", status}, {"content-type", "text/html"}}) +
           Http2Frame(NGHTTP2_DATA, 0, 1, "<html>");
  };
  const struct {
    std::string frames;
    absl::StatusCode code;
    bool may_pass;
    const char* text;
  } cases[] = {
      {http("400"), kInternal, false, "HTTP status 400.\nCheck that the port"},
      {http("401"), kUnauthenticated, false, "HTTP status 401.\nHave the proxy"},
      {http("403"), kPermissionDenied, false, "HTTP status 403.\nHave the proxy"},
      {http("404"), kUnimplemented, false, "HTTP status 404.\nCheck that the port"},
      {http("429"), kUnavailable, true, "HTTP status 429.\nCheck that mvx-follower runs"},
      {http("500"), kUnknown, false, "HTTP status 500.\nCheck that the port"},
      {http("502"), kUnavailable, true, "HTTP status 502.\nCheck that mvx-follower runs"},
      {LastHeaders({{":status", "503"}}), kUnavailable, true, "HTTP status 503.\n"},
      {Headers({{":status", "100"}}) + http("504"), kUnavailable, true, "HTTP status 504.\n"},
      {http("200"), kUnknown, false, "content-type \"text/html\", which is not gRPC's.\nCheck"},
      {LastHeaders({{":status", "502"}, {"grpc-status", "0"}}), kUnavailable, true, "status 502"},
      {LastHeaders({{":status", "404"}, {"grpc-status", "14"}, {"grpc-message", "no%20host%1b%"}}),
       kUnavailable, true, "gRPC status UNAVAILABLE: no host\\x1b%.\nCheck that mvx-follower runs"},
      {LastHeaders({{":status", "200"}, {"grpc-status", "99"}}), kUnknown, false, "status UNKNOWN"},
      {Reset(NGHTTP2_REFUSED_STREAM), kUnavailable, true, "RST_STREAM, REFUSED_STREAM).\nTry"},
      {Reset(NGHTTP2_NO_ERROR), kInternal, true, "RST_STREAM, NO_ERROR).\nTry"},
      {Reset(NGHTTP2_CANCEL), kCancelled, true, "RST_STREAM, CANCEL).\nTry"},
      {Reset(NGHTTP2_ENHANCE_YOUR_CALM), kResourceExhausted, true, "ENHANCE_YOUR_CALM).\nTry"},
      {Reset(NGHTTP2_INADEQUATE_SECURITY), kPermissionDenied, false, "SECURITY).\nHave the proxy"},
      {Goaway(0, NGHTTP2_NO_ERROR), kUnavailable, true, "GOAWAY, NO_ERROR).\nTry"},
      {Goaway(1, NGHTTP2_INTERNAL_ERROR, "oops"), kUnavailable, true, "INTERNAL_ERROR): oops.\n"},
      {Headers({{"server", "no status"}}), kUnimplemented, false, "it speaks another protocol"},
      {Http2Frame(NGHTTP2_PING, 0, 1, "12345678"), kUnimplemented, false, "another protocol"},
  };
  for (const auto& [frames, code, may_pass, text] : cases) {
    const absl::Status failure = Scripted(frames).connection();
    EXPECT_THAT(std::string(failure.message()), HasSubstr(text));
    EXPECT_EQ(failure.code(), code) << text;
    EXPECT_EQ(MayPass(failure), may_pass) << text;
  }
}

TEST(GrpcCallTest, OnlyTheStatusOkEndsACallInGoodOrder) {
  const std::pair<std::string, const char*> cases[] = {
      {LastHeaders({{"grpc-status", "0"}}), "OK"},
      {LastHeaders({{"grpc-status", "0"}}) + Reset(NGHTTP2_NO_ERROR), "OK"},
      {"", "UNAVAILABLE: the connection was lost"},
      {LastHeaders({{"grpc-status", "13"}}), "INTERNAL: the call ended with gRPC status INTERNAL"},
      {LastHeaders({{"server", "a"}}), "UNKNOWN: the call ended without a gRPC status"},
      {Http2Frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, ""), "UNKNOWN: the call ended without"},
      {Part("\x52\1x") + LastHeaders({{"grpc-status", "0"}}), "DATA_LOSS: the peer ended the call"},
      {Reset(NGHTTP2_NO_ERROR), "INTERNAL: the call was reset (HTTP/2 RST_STREAM, NO_ERROR)"},
      {Goaway(1, NGHTTP2_NO_ERROR), "UNAVAILABLE: the peer shut the connection down (HTTP/2 GO"},
  };
  for (const auto& [frames, text] : cases) {
    const auto [messages, reason] = Scripted(Admission() + Part("\x4a\2hi") + frames).Outcome();
    EXPECT_EQ(messages, "hi");
    EXPECT_THAT(reason.ToString(), testing::StartsWith(text));
  }
}

TEST(GrpcCallTest, ACallOutlivesANoticeThatItsConnectionWillEnd) {
  EXPECT_EQ(Scripted(Goaway(1, NGHTTP2_NO_ERROR) + Admission() + Part("\x4a\2hi") +
                     LastHeaders({{"grpc-status", "0"}}))
                .Outcome(),
            std::pair(std::string("hi"), absl::OkStatus()));
}

TEST(GrpcCallTest, FollowerTellsTheLeaderWhyItGivesUp) {
  auto [leader_end, follower_end] = GrpcHosts().TlsPair();
  GrpcCall leader(std::move(leader_end), Role::kLeader);
  auto call = std::make_unique<GrpcCall>(std::move(follower_end), Role::kFollower);
  leader.Place("a", "/");
  leader.Send(PartKind::kWelcome);  // Only a follower may say that.
  ASSERT_TRUE(leader.Write().ok() && call->Read().ok());
  call->Answer();
  EXPECT_TRUE(absl::IsDataLoss(Drain(MakeGrpcChannel(std::move(call)).value()).second));
  EXPECT_EQ(leader.Read().status().message(),
            "the call ended with gRPC status DATA_LOSS: the peer sent a malformed message");
}

TEST(GrpcCallTest, FollowerRefusesOtherContentWithHttpStatus415) {
  auto [peer, follower_end] = GrpcHosts().TlsPair();
  GrpcCall call(std::move(follower_end), Role::kFollower);
  Say(peer, NGHTTP2_CLIENT_MAGIC + Settings() + Request("application/json"));
  ASSERT_TRUE(call.Read().ok());
  call.Refuse(absl::InvalidArgumentError("no"));
  ASSERT_TRUE(call.Write().ok() && peer.Fill().ok());
  std::string answer;
  for (std::string_view more; !(more = peer.Read().value()).empty();) answer += more;
  // HPACK's name number 8 is ":status", and Huffman's code would not make the value shorter.
  EXPECT_THAT(answer, HasSubstr("\x48\003415"));
}

TEST(GrpcCallTest, FollowerDropsAPeerThatPilesUpRefusals) {
  auto [peer, follower_end] = GrpcHosts().TlsPair();
  GrpcCall call(std::move(follower_end), Role::kFollower);
  Say(peer, NGHTTP2_CLIENT_MAGIC + Settings());
  absl::Status status;
  int requests = 0;
  for (; status.ok() && requests < 5000; ++requests) {
    Say(peer, Request("application/grpc", 2 * requests + 1));
    status = call.Read().status();
  }
  EXPECT_GT(requests, 100);
  EXPECT_THAT(std::string(status.message()), HasSubstr(nghttp2_strerror(NGHTTP2_ERR_FLOODED)));
}

}  // namespace
}  // namespace mvx
