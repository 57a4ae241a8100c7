// mvx speaks gRPC without the gRPC library. Here the library is the peer, at either end.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <poll.h>
#include <sys/socket.h>

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/pki/authority.h"
#include "proto/transport/grpc_channel.h"
#include "proto/transport/tcp.h"

namespace mvx {

namespace {

// Reached only when a test fails.
constexpr absl::Duration kLibraryTimeout = absl::Seconds(50);
constexpr char kFollowPath[] = "/mvx.wire.Follower/Follow";
constexpr char kWelcome[] = "\x01";
constexpr char kLastPiece = 3;

grpc::ByteBuffer Buffer(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

class GrpcLibraryTest : public testing::Test {
 protected:
  ~GrpcLibraryTest() override {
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
  void ExpectEchoes(Stream& stream, Channel& channel) {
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
  }

  // Has the library call a follower of mvx, which admits it or not.
  auto CallFollower(const absl::Status& admission) {
    auto accepted = std::async(std::launch::async, [this, admission] {
      pollfd waiting = {listener_.get(), POLLIN, 0};
      poll(&waiting, 1, -1);
      return AcceptLeader(UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                          follower_, kLibraryTimeout, [&] { return admission; });
    });
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    grpc::GenericStub stub(grpc::CreateCustomChannel(
        "ipv4:" + LocalEndpoint(listener_.get()).ToString(),
        grpc::SslCredentials({leader_.authority, leader_.key, leader_.certificate}), arguments));
    auto stream = stub.PrepareCall(&context_, kFollowPath, queue_.get());
    stream->StartCall(this);
    EXPECT_TRUE(Await());
    return std::pair(std::move(stream), std::move(accepted));
  }

  Authority authority_ = CreateAuthority().value();
  Credentials leader_ = Issue(authority_, Role::kLeader, "leader").value();
  Credentials follower_ = Issue(authority_, Role::kFollower, "127.0.0.1").value();
  const UniqueFd listener_ = std::move(Listen({"127.0.0.1", 0}).value().front());
  grpc::ServerBuilder builder_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_ = builder_.AddCompletionQueue();
  grpc::ClientContext context_;
};

TEST_F(GrpcLibraryTest, CallsAFollower) {
  auto [stream, accepted] = CallFollower(absl::OkStatus());
  const absl::StatusOr<std::unique_ptr<Channel>> channel = accepted.get();
  ASSERT_EQ(channel.status(), absl::OkStatus());
  EXPECT_EQ(Read(*stream), kWelcome);
  ExpectEchoes(*stream, **channel);
}

TEST_F(GrpcLibraryTest, HearsAFollowersRefusal) {
  auto [stream, accepted] = CallFollower(absl::UnavailableError("100% full\n"));
  grpc::Status status;
  stream->Finish(&status, this);
  ASSERT_TRUE(Await());
  EXPECT_EQ(status.error_code(), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(status.error_message(), "100% full\n");
}

TEST_F(GrpcLibraryTest, AnswersALeader) {
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = follower_.authority;
  tls.pem_key_cert_pairs.push_back({follower_.key, follower_.certificate});
  grpc::AsyncGenericService service;
  int port = 0;
  builder_.AddListeningPort("127.0.0.1:0", grpc::SslServerCredentials(tls), &port);
  builder_.RegisterAsyncGenericService(&service);
  const std::unique_ptr<grpc::Server> server = builder_.BuildAndStart();
  auto connected = std::async(std::launch::async, [&] {
    return ConnectToFollower({"127.0.0.1", static_cast<uint16_t>(port)}, leader_, kLibraryTimeout);
  });

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream(&context);
  service.RequestCall(&context, &stream, queue_.get(), queue_.get(), this);
  ASSERT_TRUE(Await());
  EXPECT_EQ(context.method(), kFollowPath);
  stream.Write(Buffer(kWelcome), this);
  ASSERT_TRUE(Await());
  const absl::StatusOr<std::unique_ptr<Channel>> channel = connected.get();
  ASSERT_EQ(channel.status(), absl::OkStatus());
  ExpectEchoes(stream, **channel);
}

}  // namespace

}  // namespace mvx
