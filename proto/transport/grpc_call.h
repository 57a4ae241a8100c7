#ifndef MVX_PROTO_TRANSPORT_GRPC_CALL_H_
#define MVX_PROTO_TRANSPORT_GRPC_CALL_H_

#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "proto/transport/grpc_parts.h"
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
  // For the follower: the method that the leader called, or empty. Answer or Refuse comes next.
  const std::string& method() const { return method_; }
  void Answer();
  void Refuse(const absl::Status& reason);

  void Send(PartKind kind, Channel::Message message = nullptr);
  std::deque<PartReader::Incoming>& received() { return reader_.complete(); }
  size_t backlog() const { return writer_.backlog(); }
  // Whether the socket has taken all that was sent.
  bool drained() const { return writer_.empty() && connection_.flushed(); }
  const TlsConnection& connection() const { return connection_; }

  // Each does a bounded share of its work, and returns whether it could go on at once. Read gives
  // the status of a call that the follower has ended, after what came before that.
  absl::StatusOr<bool> Read();
  absl::StatusOr<bool> Write();

 private:
  using Header = std::pair<std::string_view, std::string_view>;

  void Submit(std::initializer_list<Header> headers, bool with_parts);
  absl::Status Decode();
  void OnHeader(std::string_view name, std::string_view value);
  void OnFrame(const nghttp2_frame& frame);
  void SetCallbacks(nghttp2_session_callbacks* callbacks);

  TlsConnection connection_;
  const Role role_;
  nghttp2_session* session_ = nullptr;
  int32_t stream_ = 0;
  PartWriter writer_;
  PartReader reader_;
  // The few headers that matter here.
  std::string path_;
  std::string code_;
  std::string reason_;
  std::string method_;
  // Why nothing more can be read.
  absl::Status end_;
};

}  // namespace mvx

#endif  // MVX_PROTO_TRANSPORT_GRPC_CALL_H_
