// What a follower makes of its leader's messages. It is the real one, with a variant in its
// sandbox.

#include "agents/embedded.h"
#include "follower/clone/piece_writer.h"
#include "follower/follower.h"
#include "leader/report/report.h"
#include "proto/recording/reader.h"
#include "tests/fuzz/scripts.pb.h"
#include "tests/fuzz/target.h"

namespace mvx {

namespace {

using fuzz::JoinScript;
using fuzz::LeaderScript;

// A follower beats five times in its timeout.
constexpr uint64_t kTimeoutMs = 10;
constexpr int kIdleBeats = 10;
constexpr int kIdleBeatsOfJoiner = 50;

// They serve the files, which would only dilute the input.
std::deque<recording::Reader>& Recordings() {
  static std::deque<recording::Reader> readers = [] {
    std::deque<recording::Reader> all;
    for (const std::string& path : SampleRecordings()) {
      for (auto& reader = all.emplace_back(recording::Reader::Open(path).value());
           reader.NextBatch().value();) {
      }
    }
    return all;
  }();
  return readers;
}

// Sends each message once the follower has verified the one before, or has stopped getting on.
class ScriptedLeader final : public Channel {
 public:
  // With a `snapshot` to fill, it waits for one after the script's last message.
  ScriptedLeader(LeaderScript& script, JoinScript* snapshot)
      : script_(script), snapshot_(snapshot) {}

  void Start(Receiver receiver) override {
    receiver_ = std::move(receiver);
    Proceed();
  }

  void Send(Message bytes) override {
    wire::FollowerMessage message;
    FUZZ_CHECK(message.ParseFromString(*bytes) && IsPlainText(message.failure()));
    if (message.has_file_request()) {
      for (const recording::Reader& reader : Recordings()) {
        if (auto file = reader.File(message.file_request()); file.ok())
          return receiver_.on_message(*file);
      }
    }
    FUZZ_CHECK(message.verdict().verified() <= batches_);
    // It may wait for a long time to be asked for its core.
    if (message.has_mismatch()) return receiver_.on_closed(absl::OkStatus());
    if (snapshot_ != nullptr && next_ == script_.messages_size()) return Collect(message);
    if (message.has_welcome() || message.verdict().verified() == batches_ ||
        ++idle_beats_ > patience_)
      Proceed();
  }

  size_t Backlog() const override { return 0; }
  void Close(absl::Duration /*patience*/) override {}
  std::string_view transport() const override { return "script"; }

 private:
  void Collect(const wire::FollowerMessage& message) {
    snapshot::Piece piece;
    FUZZ_CHECK(piece.ParseFromString(message.piece().content()));
    state_ += piece.state();
    if (piece.ends_state()) FUZZ_CHECK(snapshot_->mutable_state()->ParseFromString(state_));
    snapshot_->mutable_contents()->mutable_contents()->MergeFrom(piece.contents());
    if (message.piece().last() || !message.piece().failure().empty())
      receiver_.on_closed(absl::OkStatus());
  }

  void Proceed() {
    if (next_ == script_.messages_size()) return receiver_.on_closed(absl::OkStatus());
    wire::LeaderMessage& message = *script_.mutable_messages(next_++);
    if (message.has_hello()) message.mutable_hello()->set_timeout_ms(kTimeoutMs);
    if (message.hello().joins_at() != 0) {
      batches_ = message.hello().joins_at() - 1;
      patience_ = kIdleBeatsOfJoiner;
    }
    if (message.has_batch()) message.mutable_batch()->set_urgent(true), ++batches_;
    receiver_.on_message(message.SerializeAsString());
    // After one stall the rest comes at once.
    if (idle_beats_ <= patience_) idle_beats_ = 0;
    if (message.has_piece() && !message.piece().last()) Proceed();
  }

  LeaderScript& script_;
  JoinScript* const snapshot_;
  std::string state_;
  Receiver receiver_;
  int patience_ = kIdleBeats;
  int next_ = 0;
  uint64_t batches_ = 0;
  int idle_beats_ = 0;
};

void Play(LeaderScript& script, JoinScript* snapshot = nullptr) {
  static FileCache cache = FileCache::InMemory();
  const FollowOutcome outcome =
      FollowRun(std::make_unique<ScriptedLeader>(script, snapshot), cache);
  FUZZ_CHECK(IsPlainText(std::string(outcome.status.message())));
  FUZZ_CHECK(!outcome.divergence || IsPlainText(Describe(*outcome.divergence)));
}

void Follow(std::string_view input) {
  LeaderScript script;
  if (script.ParseFromArray(input.data(), static_cast<int>(input.size()))) Play(script);
}

void Join(std::string_view input) {
  JoinScript join;
  if (!join.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  if (join.state().agent().empty()) join.mutable_state()->set_agent(std::string(AgentCode()));
  LeaderScript script;
  *script.add_messages()->mutable_hello() = join.hello();
  PieceWriter([&](std::string piece, bool /*last*/) {
    script.add_messages()->mutable_piece()->set_content(std::move(piece));
  }).AddState(join.state().SerializeAsString());
  wire::SnapshotPiece& last = *script.add_messages()->mutable_piece();
  last.set_content(join.contents().SerializeAsString());
  last.set_last(true);
  script.mutable_messages()->MergeFrom(join.batches());
  Play(script);
}

std::vector<std::string> Runs() {
  std::vector<std::string> seeds;
  for (recording::Reader& reader : Recordings()) {
    LeaderScript script;
    *script.add_messages()->mutable_hello() = reader.header().hello();
    reader.Rewind();
    while (std::optional<wire::LeaderMessage> batch = reader.NextBatch().value())
      *script.add_messages() = *batch;
    script.add_messages()->mutable_goodbye();
    seeds.push_back(script.SerializeAsString());
  }
  return seeds;
}

// Snapshots of the first sample, which is small, after each of its first batches.
std::vector<std::string> Snapshots() {
  constexpr int kMaxSeeds = 4;
  LeaderScript run;
  FUZZ_CHECK(run.ParseFromString(Runs().front()));
  const auto& messages = run.messages();
  std::vector<std::string> seeds;
  for (int batch = 1; batch <= kMaxSeeds && batch + 1 < messages.size(); ++batch) {
    LeaderScript script;
    script.mutable_messages()->Add(messages.begin(), messages.begin() + batch + 1);
    script.add_messages()->mutable_clone()->set_id(1);
    JoinScript join;
    Play(script, &join);
    // The program may have ended.
    if (join.state().agent().empty()) break;
    join.mutable_state()->clear_agent();
    *join.mutable_hello() = messages[0].hello();
    join.mutable_hello()->set_joins_at(batch + 1);
    join.mutable_batches()->Add(messages.begin() + batch + 1, messages.end());
    seeds.push_back(join.SerializeAsString());
  }
  FUZZ_CHECK(!seeds.empty());
  return seeds;
}

const Registered joiner({"snapshot", Join, Snapshots, []() -> const google::protobuf::Message& {
                           return JoinScript::default_instance();
                         }});
const Registered follower({"follower", Follow, Runs, []() -> const google::protobuf::Message& {
                             return LeaderScript::default_instance();
                           }});

}  // namespace

}  // namespace mvx
