// Bytes from the network: the frames of each transport, repeated data, and HTTP requests.

#include <sys/socket.h>

#include <future>

#include "absl/strings/str_split.h"
#include "base/unique_fd.h"
#include "monitor/status/http_server.h"
#include "proto/repeats.h"
#include "proto/ring.h"
#include "proto/transport/connect_error.h"
#include "proto/transport/grpc_parts.h"
#include "proto/transport/grpc_status.h"
#include "proto/transport/rdma/ring_reader.h"
#include "proto/transport/socket_channel.h"
#include "tests/fuzz/target.h"

namespace mvx {

namespace {

using Seeds = std::vector<std::string>;

void RdmaFrames(std::string_view input) {
  static std::vector<char> ring(rdma::kRingMemorySize);
  rdma::RingReader clear(ring.data(), std::nullopt);
  rdma::RingReader sealed(ring.data(), rdma::FrameKeys{});
  // Each header comes many times over, so that a short input goes round the ring.
  for (bool first = true; !input.empty(); first = false) {
    const auto header = Take<rdma::FrameHeader>(input);
    for (int copies = 1 + Take<uint8_t>(input) % 40; copies > 0; --copies) {
      const uint64_t before = clear.position();
      memcpy(&ring[before % rdma::kRingSize], &header, sizeof header);
      if (first && before == 0) FUZZ_CHECK(!sealed.Read().ok());
      if (!clear.Read().ok()) return;
      FUZZ_CHECK(clear.position() > before && clear.position() % rdma::kFrameUnit == 0);
      if (header.kind == rdma::FrameKind::kLast)
        FUZZ_CHECK(clear.TakeMessage().size() >= header.piece_size);
    }
  }
}

const Registered rdma_frames({"rdma", RdmaFrames, [] {
                                using rdma::FrameHeader, rdma::FrameKind;
                                return Seeds{
                                    Bytes(FrameHeader{FrameKind::kMore, rdma::kMaxPieceSize}) +
                                    "\x20" + Bytes(FrameHeader{FrameKind::kLast, 5}) + "\1" +
                                    Bytes(FrameHeader{FrameKind::kGoodbye})};
                              }});

// The first byte says in what pieces the stream arrives, which must make no difference.
void GrpcParts(std::string_view input) {
  const size_t piece = 1 + Take<uint8_t>(input);
  PartReader at_once;
  PartReader in_pieces;
  const absl::Status expected = at_once.Add(input);
  absl::Status status;
  for (size_t at = 0; at < input.size() && status.ok(); at += piece)
    status = in_pieces.Add(input.substr(at, piece));
  FUZZ_CHECK(status == expected);
  FUZZ_CHECK(std::ranges::equal(
      at_once.complete(), in_pieces.complete(),
      [](const auto& a, const auto& b) { return a.kind == b.kind && a.message == b.message; }));
  FUZZ_CHECK(at_once.framing() == in_pieces.framing());
  if (at_once.complete().empty() || at_once.framing() != Framing::kProtobuf) return;

  // The first message survives being written and read again, and takes no more bytes than it did.
  const PartReader::Incoming& first = at_once.complete().front();
  PartWriter writer;
  writer.set_framing(Framing::kProtobuf);
  writer.Add(first.kind, std::make_shared<const std::string>(first.message));
  std::string stream(input.size(), '\0');
  stream.resize(writer.Take(stream));
  PartReader again;
  FUZZ_CHECK(again.Add(stream).ok() && again.End().ok());
  FUZZ_CHECK(again.complete().front().message == first.message);
}

Seeds GrpcStreams() {
  const auto message = std::make_shared<const std::string>("\x0a\5hello");
  Seeds seeds;
  for (const Framing framing : {Framing::kProtobuf, Framing::kPlain}) {
    PartWriter writer;
    writer.set_framing(framing);
    if (framing == Framing::kProtobuf) writer.Add(PartKind::kWelcome);
    for (const PartKind kind : {PartKind::kNegotiation, PartKind::kLast, PartKind::kMore})
      writer.Add(kind, message);
    writer.Add(PartKind::kGoodbye);
    std::string stream(100, '\0');
    stream.resize(writer.Take(stream));
    seeds.push_back("\3" + stream);
  }
  return seeds;
}

const Registered grpc_parts({"grpc_parts", GrpcParts, GrpcStreams});

// Each line is a header: its name, a space and its value.
void GrpcStatus(std::string_view input) {
  GrpcHeaders headers;
  for (const std::string& line :
       std::vector<std::string>(absl::StrSplit(std::string(input), '\n'))) {
    const size_t space = line.find(' ');
    headers.Add(line.substr(0, space), line.substr(space + 1));
  }
  const absl::Status status = StatusOfResponse(headers, /*last=*/true);
  FUZZ_CHECK(!status.ok() || !headers.grpc_status.empty());
  for (const absl::Status& failure : {status, StatusOfGoaway(input.size(), input)})
    FUZZ_CHECK(IsPlainText(std::string(ExplainConnectError({"b"}, failure).message())));
}

const Registered grpc_status({"grpc_status", GrpcStatus, [] {
                                return Seeds{":status 200\ncontent-type application/grpc; a",
                                             ":status 503", "grpc-status 8\ngrpc-message a%20b"};
                              }});

void Repeats(std::string_view input) {
  wire::Batch batch;
  if (!batch.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  RepeatRestorer restorer;
  for (wire::Chunk& chunk : *batch.mutable_chunks()) {
    if (!restorer.Restore(chunk)) return;
    FUZZ_CHECK(chunk.repeats().empty() && chunk.records().size() <= Ring::kCapacity);
  }
}

std::vector<std::string> RepeatedChunks() {
  wire::Batch batch;
  for (const uint32_t keep : {4, 0}) {
    wire::Chunk& chunk = *batch.add_chunks();
    chunk.set_records("some records");
    chunk.add_repeats()->set_keep(keep);
  }
  return {batch.SerializeAsString()};
}

const Registered repeats({"repeats", Repeats, RepeatedChunks,
                          []() -> const google::protobuf::Message& {
                            return wire::Batch::default_instance();
                          }});

void SendAll(int socket, std::string_view input) {
  // The peer may have heard enough already.
  send(socket, input.data(), input.size(), MSG_NOSIGNAL);
  shutdown(socket, SHUT_WR);
}

void LocalFrames(std::string_view input) {
  int ends[2];
  FUZZ_CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const UniqueFd peer(ends[1]);
  size_t received = 0;
  std::promise<void> closed;
  const std::unique_ptr<Channel> channel = MakeSocketChannel(UniqueFd(ends[0])).value();
  channel->Start({[&](const std::string& message) { received += 4 + message.size(); },
                  [&](const absl::Status&) { closed.set_value(); }});
  SendAll(peer.get(), input);
  closed.get_future().wait();
  FUZZ_CHECK(received <= input.size());
}

const Registered local_frames({"local_channel", LocalFrames,
                               [] { return Seeds{Bytes(2) + "ab" + Bytes(0) + Bytes(-1)}; }});

void Http(std::string_view input) {
  static const std::unique_ptr<HttpServer> server =
      HttpServer::Start(
          {"127.0.0.1", 0},
          {[](const std::string&) { return HttpServer::Response{"200 OK", "text/plain", "up\n"}; },
           [] {}})
          .value();
  static const NetworkAddress address = Resolve(server->address()).value().front();
  const UniqueFd client(socket(AF_INET, SOCK_STREAM, 0));
  // Connections that linger would use up the ports.
  const linger at_once = {1, 0};
  setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  if (connect(client.get(), address.get(), address.size) != 0) return FUZZ_CHECK(errno == EINTR);
  send(client.get(), input.data(), input.size(), MSG_NOSIGNAL);
  SendAll(client.get(), "\r\n\r\n");
  std::string reply(4096, '\0');
  const ssize_t size = TEMP_FAILURE_RETRY(recv(client.get(), reply.data(), reply.size(), 0));
  // A server that leaves part of a request unread resets the connection.
  if (size < 0) return FUZZ_CHECK(errno == ECONNRESET);
  reply.resize(size);
  std::erase(reply, '\r');
  FUZZ_CHECK(reply.starts_with("HTTP/1.1 ") && IsPlainText(reply));
}

const Registered http({"http", Http, [] {
                         return Seeds{"GET /metrics?a HTTP/1.1\r\nHost: a", "HEAD / HTTP/1.0\n\n",
                                      "POST / HTTP/1.1"};
                       }});

}  // namespace

}  // namespace mvx
