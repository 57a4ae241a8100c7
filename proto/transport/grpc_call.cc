#include "proto/transport/grpc_call.h"

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace mvx {

namespace {

// With its header a frame of data then fills one TLS record.
constexpr size_t kFrameDataSize = TlsConnection::kRecordSize - 9;
// One call of Read or Write handles about a megabyte.
constexpr int kFillsAtOnce = 4;
constexpr int kRecordsAtOnce = 64;
constexpr size_t kMaxUnsentFrames = 1000;

using Header = std::pair<std::string_view, std::string_view>;

constexpr Header kAnswerType = {"content-type", "application/grpc"};
// Older leaders name no format, so with this one the follower need not wait for the first part.
constexpr Header kRequestType = {"content-type", "application/grpc+proto"};
constexpr Header kNoCompression = {"grpc-accept-encoding", "identity"};

GrpcCall& CallOf(void* data) { return *static_cast<GrpcCall*>(data); }

std::string_view TextOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
}

absl::Status ProtocolError(int64_t error) {
  return absl::UnimplementedError(absl::StrCat("the peer does not keep to HTTP/2: ",
                                               nghttp2_strerror(static_cast<int>(error))));
}

// The result refers to the headers' text.
std::vector<nghttp2_nv> FieldsOf(std::span<const Header> headers) {
  std::vector<nghttp2_nv> fields;
  for (const auto& [name, value] : headers) {
    fields.push_back(
        {BytesOf(name), BytesOf(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  return fields;
}

}  // namespace

GrpcCall::GrpcCall(TlsConnection connection, Role role)
    : connection_(std::move(connection)), role_(role) {
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
  SetCallbacks(callbacks);
  const int error = role == Role::kLeader ? nghttp2_session_client_new(&session_, callbacks, this)
                                          : nghttp2_session_server_new(&session_, callbacks, this);
  nghttp2_session_callbacks_del(callbacks);
  if (error != 0) throw std::bad_alloc();
  // With one call on the connection, TCP's own flow control is all that is needed.
  const nghttp2_settings_entry settings[] = {
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, NGHTTP2_MAX_WINDOW_SIZE},
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 1},
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings, std::size(settings));
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, NGHTTP2_MAX_WINDOW_SIZE);
}

void GrpcCall::SetCallbacks(nghttp2_session_callbacks* callbacks) {
  nghttp2_session_callbacks_set_on_header_callback(
      callbacks,
      [](nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name, size_t name_size,
         const uint8_t* value, size_t value_size, uint8_t, void* data) {
        GrpcCall& call = CallOf(data);
        if (call.stream_ == 0) call.stream_ = frame->hd.stream_id;
        if (frame->hd.stream_id == call.stream_) {
          call.headers_.Add(TextOf(name, name_size), TextOf(value, value_size));
        }
        return 0;
      });
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
      callbacks,
      [](nghttp2_session*, uint8_t, int32_t stream, const uint8_t* bytes, size_t size, void* data) {
        GrpcCall& call = CallOf(data);
        if (stream == call.stream_) call.OnData(TextOf(bytes, size));
        return 0;
      });
  nghttp2_session_callbacks_set_on_frame_recv_callback(
      callbacks, [](nghttp2_session*, const nghttp2_frame* frame, void* data) {
        CallOf(data).OnFrame(*frame);
        return 0;
      });
  nghttp2_session_callbacks_set_on_stream_close_callback(
      callbacks, [](nghttp2_session*, int32_t stream, uint32_t error, void* data) {
        GrpcCall& call = CallOf(data);
        if (stream == call.stream_) call.OnClose(error);
        return 0;
      });
}

void GrpcCall::OnData(std::string_view bytes) {
  if (!end_.ok()) return;
  end_ = reader_.Add(bytes);
  if (const std::optional<Framing> framing = reader_.framing()) Adopt(*framing);
}

void GrpcCall::Adopt(Framing framing) {
  if (writer_.framing()) return;
  writer_.set_framing(framing);
  nghttp2_session_resume_data(session_, stream_);
}

void GrpcCall::OnFrame(const nghttp2_frame& frame) {
  if (frame.hd.type == NGHTTP2_GOAWAY) return OnGoaway(frame.goaway);
  if (frame.hd.stream_id != stream_ || !end_.ok()) return;
  if (frame.hd.type == NGHTTP2_RST_STREAM) was_reset_ = true;
  if (frame.hd.type != NGHTTP2_HEADERS && frame.hd.type != NGHTTP2_DATA) return;

  const bool last = (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  if (frame.hd.type == NGHTTP2_DATA && !last) return;
  GrpcHeaders headers = std::exchange(headers_, {});
  if (role_ == Role::kLeader) {
    end_ = StatusOfResponse(headers, last);
  } else if (!request_) {
    if (headers.content_type == kRequestType.second) Adopt(Framing::kProtobuf);
    request_ = std::move(headers);
  }
  if (last && end_.ok()) OnPeersEnd();
}

void GrpcCall::OnPeersEnd() {
  peer_ended_ = true;
  end_.Update(reader_.End());
  // A peer with the plain framing would have said goodbye in a part.
  Adopt(Framing::kProtobuf);
}

// A proxy that is about to restart announces that, and lets the calls that it has accepted go on.
void GrpcCall::OnGoaway(const nghttp2_goaway& frame) {
  goaway_ = StatusOfGoaway(frame.error_code, TextOf(frame.opaque_data, frame.opaque_data_len));
  const bool accepted = role_ == Role::kFollower || frame.last_stream_id >= stream_;
  if (frame.error_code != NGHTTP2_NO_ERROR || !accepted) end_.Update(goaway_);
}

void GrpcCall::OnClose(uint32_t error) {
  closed_ = true;
  // Trailers complete a call, so the gRPC library resets the half that is still open.
  const bool complete = role_ == Role::kLeader ? peer_ended_ : writer_.ended();
  if (complete) {
    if (!peer_ended_) OnPeersEnd();
  } else if (was_reset_) {
    end_.Update(StatusOfReset(error));
  } else {
    // nghttp2 itself has given the call up.
    end_.Update(goaway_);
    end_.Update(ProtocolError(NGHTTP2_ERR_HTTP_MESSAGING));
  }
}

ssize_t GrpcCall::Supply(std::span<char> room, uint32_t& flags) {
  const auto size = static_cast<ssize_t>(writer_.Take(room));
  if (!writer_.ended()) return size > 0 ? size : ssize_t{NGHTTP2_ERR_DEFERRED};
  flags |= NGHTTP2_DATA_FLAG_EOF;
  if (role_ == Role::kLeader) return size;

  flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
  const std::string code = absl::StrCat(outcome_.raw_code());
  const std::string message = ToGrpcMessage(outcome_);
  const Header trailers[] = {{"grpc-status", code}, {"grpc-message", message}};
  const std::vector<nghttp2_nv> fields = FieldsOf({trailers, outcome_.ok() ? 1U : 2U});
  // The connection ends with the call, so the caller has to take its next one elsewhere.
  if (nghttp2_submit_trailer(session_, stream_, fields.data(), fields.size()) != 0 ||
      nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE, stream_, NGHTTP2_NO_ERROR, nullptr, 0) !=
          0) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }
  return size;
}

void GrpcCall::Submit(std::initializer_list<Header> headers, bool with_parts) {
  const std::vector<nghttp2_nv> fields = FieldsOf(headers);
  nghttp2_data_provider parts = {};
  parts.read_callback = [](nghttp2_session*, int32_t, uint8_t* room, size_t size, uint32_t* flags,
                           nghttp2_data_source*, void* data) {
    return CallOf(data).Supply({reinterpret_cast<char*>(room), std::min(size, kFrameDataSize)},
                               *flags);
  };
  int result = 0;
  if (role_ == Role::kLeader) {
    result = stream_ =
        nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(), &parts, nullptr);
  } else {
    result = nghttp2_submit_response(session_, stream_, fields.data(), fields.size(),
                                     with_parts ? &parts : nullptr);
  }
  if (result < 0) end_.Update(ProtocolError(result));
}

void GrpcCall::Place(const std::string& authority, const std::string& method) {
  Submit({{":method", "POST"},
          {":scheme", "https"},
          {":path", method},
          {":authority", authority},
          {"te", "trailers"},
          kRequestType,
          kNoCompression},
         true);
}

void GrpcCall::Answer() { Submit({{":status", "200"}, kAnswerType, kNoCompression}, true); }

void GrpcCall::Refuse(const absl::Status& reason) {
  // A client that does not know gRPC would take 200 for a success.
  Submit({{":status", request_ && request_->has_grpc_content() ? "200" : "415"},
          kAnswerType,
          {"grpc-status", absl::StrCat(reason.raw_code())},
          {"grpc-message", ToGrpcMessage(reason)}},
         false);
}

void GrpcCall::Send(PartKind kind, Channel::Message message) {
  writer_.Add(kind, std::move(message));
  nghttp2_session_resume_data(session_, stream_);
}

void GrpcCall::Abort(const absl::Status& reason) {
  if (writer_.ended() || closed_) return;
  if (role_ == Role::kLeader) {
    nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream_, NGHTTP2_CANCEL);
    return;
  }
  outcome_ = reason;
  writer_.End();
  nghttp2_session_resume_data(session_, stream_);
}

absl::Status GrpcCall::Lose(const absl::Status& cause) {
  if (!goaway_.ok()) return goaway_;
  lost_ = true;
  return cause;
}

// Once the call is closed, a session that has no more use for its connection is no failure.
void GrpcCall::NoteShutdown() {
  if (closed_ || nghttp2_session_want_read(session_) != 0) return;
  end_.Update(goaway_.ok() ? ProtocolError(NGHTTP2_ERR_PROTO) : goaway_);
}

absl::Status GrpcCall::Decode() {
  while (end_.ok()) {
    const absl::StatusOr<std::string_view> bytes = connection_.Read();
    if (!bytes.ok()) return Lose(bytes.status());
    if (bytes->empty()) break;
    const ssize_t result = nghttp2_session_mem_recv(session_, BytesOf(*bytes), bytes->size());
    if (result < 0) return ProtocolError(result);
    // A peer could ask for refusals without end, and read none of them.
    if (nghttp2_session_get_outbound_queue_size(session_) > kMaxUnsentFrames)
      return ProtocolError(NGHTTP2_ERR_FLOODED);
    NoteShutdown();
  }
  return end_;
}

absl::StatusOr<bool> GrpcCall::Read() {
  for (int i = 0; i < kFillsAtOnce; ++i) {
    const absl::StatusOr<bool> more = connection_.Fill();
    // The handshake may have left some bytes, even if the socket has none.
    end_.Update(Decode());
    if (end_.ok() && !more.ok()) end_ = Lose(more.status());
    if (!end_.ok()) return end_;
    if (!*more) return false;
  }
  return true;
}

absl::StatusOr<bool> GrpcCall::Write() {
  const bool was_alive = end_.ok();
  bool more = true;
  for (int i = 0; more && i < kRecordsAtOnce; ++i) {
    if (!connection_.HasRoomForRecord()) {
      MVX_RETURN_IF_ERROR(connection_.Flush());
      if (!connection_.flushed()) return false;
    }
    const uint8_t* frame = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &frame);
    if (size < 0) return ProtocolError(size);
    more = size > 0;
    if (!more) break;
    MVX_RETURN_IF_ERROR(connection_.Write(TextOf(frame, size)));
  }
  MVX_RETURN_IF_ERROR(connection_.Flush());
  // nghttp2 gives up on a peer that breaks its rules only as it sends the frame that says so. The
  // caller must then read the failure, and not wait for input.
  NoteShutdown();
  return (more && connection_.flushed()) || (was_alive && !end_.ok());
}

}  // namespace mvx
