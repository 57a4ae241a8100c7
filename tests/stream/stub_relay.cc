// stub_relay FOLLOWER LEADER_CREDENTIALS FOLLOWER_CREDENTIALS: serves a leader and calls a
// follower, with nothing but the gRPC library and the stubs of proto/follower.proto. It prints its
// port, then the kind of each part or message that it passes on, and last the call's status.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>

#include "proto/follower.grpc.pb.h"
#include "proto/transport/library_peer.h"

namespace mvx {
namespace {

void PrintLine(const std::string& line) { dprintf(STDOUT_FILENO, "%s\n", line.c_str()); }

std::string KindOf(const google::protobuf::Message& message) {
  const google::protobuf::FieldDescriptor* field = message.GetReflection()->GetOneofFieldDescriptor(
      message, message.GetDescriptor()->oneof_decl(0));
  return field != nullptr ? field->name() : "unknown";
}

template <typename Part, typename From, typename To>
void PassOn(const std::string& sender, From& from, To& to) {
  for (Part part; from.Read(&part); to.Write(part)) {
    PrintLine(sender + " " + (part.has_message() ? KindOf(part.message()) : KindOf(part)));
  }
}

class StubRelay final : public wire::Follower::Service {
 public:
  explicit StubRelay(const std::shared_ptr<grpc::Channel>& follower) : stub_(follower) {}

  grpc::Status Follow(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<wire::FollowerPart, wire::LeaderPart>* leader) override {
    grpc::ClientContext context;
    const auto follower = stub_.Follow(&context);
    std::thread forwards([&] {
      PassOn<wire::LeaderPart>("leader", *leader, *follower);
      follower->WritesDone();
    });
    PassOn<wire::FollowerPart>("follower", *follower, *leader);
    forwards.join();
    grpc::Status status = follower->Finish();
    PrintLine("status " + std::to_string(status.error_code()));
    return status;
  }

 private:
  wire::Follower::Stub stub_;
};

}  // namespace
}  // namespace mvx

int main(int argc, char** argv) {
  if (argc != 4) return EXIT_FAILURE;
  mvx::StubRelay relay(
      mvx::LibraryChannel(argv[1], mvx::LoadCredentials(argv[2], mvx::Role::kLeader).value()));
  grpc::ServerBuilder builder;
  int port = 0;
  mvx::ListenAsFollower(builder, mvx::LoadCredentials(argv[3], mvx::Role::kFollower).value(),
                        &port);
  const std::unique_ptr<grpc::Server> server = builder.RegisterService(&relay).BuildAndStart();
  mvx::PrintLine(std::to_string(port));
  server->Wait();
}
