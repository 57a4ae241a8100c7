// Older releases know only the plain framing. Here the gRPC library plays one, at either end.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <future>
#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "proto/transport/grpc_testing.h"
#include "proto/transport/library_peer.h"

namespace mvx {

namespace {

constexpr char kFollowPath[] = "/mvx.wire.Follower/Follow";
constexpr char kWelcome[] = "\x01";
constexpr char kLastPiece = 3;
constexpr char kGoodbye[] = "\x04";
constexpr char kFarewell[] = "\x05";

grpc::ByteBuffer Buffer(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

class PlainFramingTest : public testing::Test {
 protected:
  ~PlainFramingTest() override {
    queue_->Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
    }
  }

  // The result of the one operation that is under way.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_->Next(&tag, &ok) && ok;
  }

  template <typename Stream>
  std::string Read(Stream& stream) {
    grpc::ByteBuffer buffer;
    grpc::Slice slice;
    stream.Read(&buffer, this);
    if (!Await() || !buffer.DumpToSingleSlice(&slice).ok()) return "";
    return {slice.begin(), slice.end()};
  }

  // The longer message outgrows HTTP/2's first window.
  template <typename Stream>
  void ExpectEchoesAndAFarewell(Stream& stream, Channel& channel) {
    channel.Start({[&channel](std::string message) {
                     channel.Send(std::make_shared<const std::string>(std::move(message)));
                   },
                   [](const absl::Status& /*reason*/) {}});
    for (const size_t size : {0, 5, 1 << 20}) {
      const std::string part = std::string(size, 'x') + kLastPiece;
      stream.Write(Buffer(part), this);
      ASSERT_TRUE(Await());
      EXPECT_TRUE(Read(stream) == part);
    }
    stream.Write(Buffer(kGoodbye), this);
    ASSERT_TRUE(Await());
    EXPECT_EQ(Read(stream), kFarewell);
  }

  const GrpcHosts hosts_;
  grpc::ServerBuilder builder_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_ = builder_.AddCompletionQueue();
  grpc::ClientContext context_;
};

TEST_F(PlainFramingTest, FollowerServesAnOlderLeader) {
  auto accepted = hosts_.Accept();
  grpc::GenericStub stub(LibraryChannel(hosts_.address().ToString(), hosts_.leader));
  const auto stream = stub.PrepareCall(&context_, kFollowPath, queue_.get());
  stream->StartCall(this);
  ASSERT_TRUE(Await());
  const absl::StatusOr<std::unique_ptr<Channel>> channel = accepted.get();
  ASSERT_EQ(channel.status(), absl::OkStatus());
  // An older leader looks only at the kind of the first part.
  EXPECT_TRUE(Read(*stream).ends_with(kWelcome));
  ExpectEchoesAndAFarewell(*stream, **channel);
}

TEST_F(PlainFramingTest, LeaderUsesAnOlderFollower) {
  grpc::AsyncGenericService service;
  int port = 0;
  ListenAsFollower(builder_, hosts_.follower, &port);
  builder_.RegisterAsyncGenericService(&service);
  const std::unique_ptr<grpc::Server> server = builder_.BuildAndStart();
  auto connected = hosts_.Connect({"127.0.0.1", static_cast<uint16_t>(port)});

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream(&context);
  service.RequestCall(&context, &stream, queue_.get(), queue_.get(), this);
  ASSERT_TRUE(Await());
  EXPECT_EQ(context.method(), kFollowPath);
  stream.Write(Buffer(kWelcome), this);
  ASSERT_TRUE(Await());
  const absl::StatusOr<std::unique_ptr<Channel>> channel = connected.get();
  ASSERT_EQ(channel.status(), absl::OkStatus());
  ExpectEchoesAndAFarewell(stream, **channel);
}

}  // namespace

}  // namespace mvx
