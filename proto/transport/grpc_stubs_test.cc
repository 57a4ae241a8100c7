// mvx speaks gRPC without the gRPC library. Here the library's generated stubs are the peer, at
// either end.

#include <functional>
#include <future>
#include <memory>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/follower.grpc.pb.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_testing.h"
#include "proto/transport/library_peer.h"
#include "proto/transport/rdma/negotiate.h"
#include "proto/transport/rdma/negotiation.pb.h"

namespace mvx {

namespace {

using testing::HasSubstr;
using wire::FollowerPart;
using wire::LeaderPart;

// mvx's end of a call. It sends back all that it receives.
class Echo {
 public:
  explicit Echo(absl::StatusOr<std::unique_ptr<Channel>> channel)
      : channel_(std::move(channel).value()) {
    channel_->Start({[this](std::string message) {
                       channel_->Send(std::make_shared<const std::string>(std::move(message)));
                     },
                     [this](absl::Status reason) { closed_.set_value(std::move(reason)); }});
  }

  void Close() { channel_->Close(absl::InfiniteDuration()); }
  absl::Status AwaitClosed() { return closed_.get_future().get(); }

 private:
  std::promise<absl::Status> closed_;
  const std::unique_ptr<Channel> channel_;
};

// A snapshot's piece is field 9 of one side's message and 8 of the other's, so an echo of it parses
// as an unknown field, which protobuf keeps.
template <typename Part>
Part PartOfSize(size_t size) {
  Part part;
  part.mutable_message()->mutable_piece()->set_content(std::string(size, 'x'));
  return part;
}

// The library is left at its default limit of 4 MiB for a message, which the last one exceeds.
template <typename Sent, typename Received, typename Stream>
void ExpectEchoes(Stream& stream) {
  for (const size_t size : {0, 5, 100'000, 9'000'000}) {
    const Sent sent = PartOfSize<Sent>(size);
    ASSERT_TRUE(stream.Write(sent));
    std::string echo;
    Received part;
    while (stream.Read(&part) && part.has_piece()) echo += part.piece();
    EXPECT_EQ(part.has_message(), size < 1 << 20);
    echo += part.has_message() ? part.message().SerializeAsString() : part.last_piece();
    EXPECT_TRUE(echo == sent.message().SerializeAsString()) << size;
  }
}

class StubAsLeaderTest : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Channel>> Call(const absl::Status& admission = {},
                                                const KeyLimits& limits = {}) {
    auto accepted = hosts_.Accept(admission, limits);
    stream_ = stub_->Follow(&context_);
    FollowerPart first;
    EXPECT_EQ(stream_->Read(&first) && first.admitted(), admission.ok());
    return accepted.get();
  }

  grpc::Status ReadTheEnd() {
    FollowerPart part;
    EXPECT_FALSE(stream_->Read(&part));
    return stream_->Finish();
  }

  const GrpcHosts hosts_;
  const std::unique_ptr<wire::Follower::Stub> stub_ =
      wire::Follower::NewStub(LibraryChannel(hosts_.address().ToString(), hosts_.leader));
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<LeaderPart, FollowerPart>> stream_;
};

TEST_F(StubAsLeaderTest, ExchangesMessagesAndLeaves) {
  Echo follower(Call());
  ExpectEchoes<LeaderPart, FollowerPart>(*stream_);
  ASSERT_TRUE(stream_->WritesDone());
  EXPECT_EQ(ReadTheEnd().error_code(), grpc::OK);
  EXPECT_EQ(follower.AwaitClosed(), absl::OkStatus());
}

TEST_F(StubAsLeaderTest, HearsTheFollowerLeave) {
  Echo follower(Call());
  ExpectEchoes<LeaderPart, FollowerPart>(*stream_);
  auto end = std::async(std::launch::async, [this] { return ReadTheEnd(); });
  follower.Close();
  EXPECT_EQ(end.get().error_code(), grpc::OK);
  EXPECT_EQ(follower.AwaitClosed(), absl::OkStatus());
}

TEST_F(StubAsLeaderTest, KeepsUpWithNewKeys) {
  const Echo follower(Call({}, {.records = 5}));
  ExpectEchoes<LeaderPart, FollowerPart>(*stream_);
}

TEST_F(StubAsLeaderTest, HearsARefusal) {
  EXPECT_FALSE(Call(absl::UnavailableError("100% full\n")).ok());
  const grpc::Status status = stream_->Finish();
  EXPECT_EQ(status.error_code(), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(status.error_message(), "100% full\n");
}

TEST_F(StubAsLeaderTest, CancellingIsNoOrderlyEnd) {
  Echo follower(Call());
  context_.TryCancel();
  EXPECT_EQ(ReadTheEnd().error_code(), grpc::CANCELLED);
  EXPECT_THAT(follower.AwaitClosed().ToString(),
              HasSubstr("CANCELLED: the call was reset (HTTP/2 RST_STREAM, CANCEL)"));
}

TEST_F(StubAsLeaderTest, OffersRdma) {
  auto answer = std::async(std::launch::async, AnswerTransport, Call().value(),
                           TransportOptions{.transport = Transport::kGrpc, .device = ""});
  LeaderPart offer;
  offer.set_negotiation('\0' + rdma::wire::Offer().SerializeAsString());
  FollowerPart reply;
  ASSERT_TRUE(stream_->Write(offer) && stream_->Read(&reply));
  rdma::wire::Invitation invitation;
  ASSERT_TRUE(invitation.ParseFromString(reply.negotiation()));
  EXPECT_THAT(invitation.refusal(), HasSubstr("--transport grpc"));
  const Echo follower(answer.get());
  ExpectEchoes<LeaderPart, FollowerPart>(*stream_);
}

class StubAsFollowerTest : public testing::Test, private wire::Follower::Service {
 protected:
  using Stream = grpc::ServerReaderWriter<FollowerPart, LeaderPart>;

  // Has a leader call a server that runs `serve`.
  absl::StatusOr<std::unique_ptr<Channel>> Serve(std::function<grpc::Status(Stream&)> serve) {
    serve_ = std::move(serve);
    grpc::ServerBuilder builder;
    int port = 0;
    ListenAsFollower(builder, hosts_.follower, &port);
    server_ = builder.RegisterService(this).BuildAndStart();
    return hosts_.Connect({"127.0.0.1", static_cast<uint16_t>(port)}).get();
  }

  static void Admit(Stream& stream) {
    FollowerPart first;
    first.set_admitted(true);
    EXPECT_TRUE(stream.Write(first));
  }

 private:
  grpc::Status Follow(grpc::ServerContext* /*context*/, Stream* stream) override {
    return serve_(*stream);
  }

  const GrpcHosts hosts_;
  std::function<grpc::Status(Stream&)> serve_;
  std::unique_ptr<grpc::Server> server_;
};

TEST_F(StubAsFollowerTest, ExchangesMessagesAndLeaves) {
  Echo leader(Serve([](Stream& stream) {
    Admit(stream);
    ExpectEchoes<FollowerPart, LeaderPart>(stream);
    return grpc::Status::OK;
  }));
  EXPECT_EQ(leader.AwaitClosed(), absl::OkStatus());
  leader.Close();
}

TEST_F(StubAsFollowerTest, HearsTheLeaderLeave) {
  Echo leader(Serve([](Stream& stream) {
    Admit(stream);
    LeaderPart part;
    EXPECT_FALSE(stream.Read(&part));
    return grpc::Status::OK;
  }));
  leader.Close();
  EXPECT_EQ(leader.AwaitClosed(), absl::OkStatus());
}

TEST_F(StubAsFollowerTest, FailsInTheMiddle) {
  Echo leader(Serve([](Stream& stream) {
    Admit(stream);
    return grpc::Status(grpc::ABORTED, "disk\non fire");
  }));
  const absl::Status reason = leader.AwaitClosed();
  EXPECT_TRUE(absl::IsAborted(reason));
  EXPECT_EQ(reason.message(), "the call ended with gRPC status ABORTED: disk\\non fire");
}

TEST_F(StubAsFollowerTest, Refuses) {
  const absl::Status refusal =
      Serve([](Stream&) { return grpc::Status(grpc::RESOURCE_EXHAUSTED, "100% full"); }).status();
  EXPECT_THAT(std::string(refusal.message()), HasSubstr(": 100% full.\nTry again later"));
  EXPECT_FALSE(MayPass(refusal));
}

TEST_F(StubAsFollowerTest, DeclinesRdma) {
  auto channel = Serve([](Stream& stream) {
    Admit(stream);
    LeaderPart offer;
    EXPECT_TRUE(stream.Read(&offer) && offer.negotiation().starts_with('\0'));
    rdma::wire::Invitation invitation;
    invitation.set_refusal("no fabric");
    FollowerPart reply;
    reply.set_negotiation(invitation.SerializeAsString());
    stream.Write(reply);
    return grpc::Status::OK;
  });
  channel = OfferTransport(std::move(channel).value(), {"hostB"},
                           {.transport = Transport::kRdma, .device = ""}, kGrpcTestTimeout);
  EXPECT_THAT(std::string(channel.status().message()), HasSubstr("on the follower: no fabric"));
}

}  // namespace

}  // namespace mvx
