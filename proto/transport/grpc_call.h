#ifndef MVX_PROTO_TRANSPORT_GRPC_CALL_H_
#define MVX_PROTO_TRANSPORT_GRPC_CALL_H_

#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "proto/transport/grpc_parts.h"
#include "proto/transport/grpc_status.h"
#include "proto/transport/tls.h"

namespace mvx {

// Either end of one streaming gRPC call, alone on its HTTP/2 connection. It never blocks and has no
// thread, so a monitor can drive it. The gRPC library cannot be used that way, and costs more for
// each message: docs/performance.md has the comparison.
class GrpcCall {
 public:
  GrpcCall(TlsConnection connection, Role role);
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;
  ~GrpcCall() { nghttp2_session_del(session_); }

  // For the leader: begins the call.
  void Place(const std::string& authority, const std::string& method);
  // For the follower: the leader's request, once it has come. Answer or Refuse comes next.
  const std::optional<GrpcHeaders>& request() const { return request_; }
  void Answer();
  void Refuse(const absl::Status& reason);

  void Send(PartKind kind, Channel::Message message = nullptr);
  // Gives the call up without what is queued. A follower's trailers tell the leader the reason.
  void Abort(const absl::Status& reason);
  std::deque<PartReader::Incoming>& received() { return reader_.complete(); }
  size_t backlog() const { return writer_.backlog(); }
  // Whether the socket has taken all that was sent.
  bool drained() const { return writer_.empty() && connection_.flushed(); }
  // Whether both halves of the call have ended, and the socket has taken the last of it.
  bool finished() const { return closed_ && connection_.flushed(); }
  // Whether Read failed for the socket or for TLS, and not for something that the peer said.
  bool lost() const { return lost_; }
  const TlsConnection& connection() const { return connection_; }

  // Each does a bounded share of its work, and returns whether it could go on at once. Read gives
  // the status of a call that has failed, after what came before that. When the peer ends its half
  // in good order, a goodbye is received.
  absl::StatusOr<bool> Read();
  absl::StatusOr<bool> Write();

 private:
  using Header = std::pair<std::string_view, std::string_view>;

  void Submit(std::initializer_list<Header> headers, bool with_parts);
  absl::Status Decode();
  void NoteShutdown();
  absl::Status Lose(const absl::Status& cause);
  ssize_t Supply(std::span<char> room, uint32_t& flags);
  void Adopt(Framing framing);
  void OnData(std::string_view bytes);
  void OnFrame(const nghttp2_frame& frame);
  void OnPeersEnd();
  void OnGoaway(const nghttp2_goaway& frame);
  void OnClose(uint32_t error);
  void SetCallbacks(nghttp2_session_callbacks* callbacks);

  TlsConnection connection_;
  const Role role_;
  nghttp2_session* session_ = nullptr;
  int32_t stream_ = 0;
  PartWriter writer_;
  PartReader reader_;
  GrpcHeaders headers_;  // The block that is arriving.
  std::optional<GrpcHeaders> request_;
  // What a follower's trailers will say.
  absl::Status outcome_;
  // The peer's notice that the connection will end, which explains it when it does.
  absl::Status goaway_;
  bool peer_ended_ = false;
  bool was_reset_ = false;
  bool closed_ = false;
  bool lost_ = false;
  // Why nothing more can be read.
  absl::Status end_;
};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_CALL_H_
