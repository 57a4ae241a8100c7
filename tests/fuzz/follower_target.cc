// What a follower makes of its leader's messages. It is the real one, with a variant in its
// sandbox.

#include "follower/follower.h"
#include "leader/report/report.h"
#include "proto/recording/reader.h"
#include "tests/fuzz/scripts.pb.h"
#include "tests/fuzz/target.h"

namespace mvx {

namespace {

using fuzz::LeaderScript;

// A follower beats five times in its timeout.
constexpr uint64_t kTimeoutMs = 10;
constexpr int kIdleBeats = 10;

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
  explicit ScriptedLeader(LeaderScript& script) : script_(script) {}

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
    if (message.verdict().verified() == batches_ || ++idle_beats_ > kIdleBeats) Proceed();
  }

  size_t Backlog() const override { return 0; }
  void Close(absl::Duration /*patience*/) override {}
  std::string_view transport() const override { return "script"; }

 private:
  void Proceed() {
    if (next_ == script_.messages_size()) return receiver_.on_closed(absl::OkStatus());
    wire::LeaderMessage& message = *script_.mutable_messages(next_++);
    if (message.has_hello()) message.mutable_hello()->set_timeout_ms(kTimeoutMs);
    if (message.has_batch()) message.mutable_batch()->set_urgent(true), ++batches_;
    receiver_.on_message(message.SerializeAsString());
    // After one stall the rest comes at once.
    if (idle_beats_ <= kIdleBeats) idle_beats_ = 0;
  }

  LeaderScript& script_;
  Receiver receiver_;
  int next_ = 0;
  uint64_t batches_ = 0;
  int idle_beats_ = 0;
};

void Follow(std::string_view input) {
  static FileCache cache = FileCache::InMemory();
  LeaderScript script;
  if (!script.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  const FollowOutcome outcome = FollowRun(std::make_unique<ScriptedLeader>(script), cache);
  FUZZ_CHECK(IsPlainText(std::string(outcome.status.message())));
  FUZZ_CHECK(!outcome.divergence || IsPlainText(Describe(*outcome.divergence)));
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

const Registered follower({"follower", Follow, Runs, []() -> const google::protobuf::Message& {
                             return LeaderScript::default_instance();
                           }});

}  // namespace

}  // namespace mvx
