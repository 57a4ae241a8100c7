// What a leader makes of its followers' messages.

#include "leader/link/link.h"
#include "proto/version.h"
#include "tests/fuzz/scripts.pb.h"
#include "tests/fuzz/target.h"

namespace mvx {

namespace {

using fuzz::FollowerScript;

wire::FollowerMessage Welcome() {
  static const CpuModel cpu = CpuModel::Local().value();
  wire::FollowerMessage message;
  message.mutable_welcome()->set_protocol_version(kProtocolVersion);
  message.mutable_welcome()->mutable_cpu()->Add(cpu.words().begin(), cpu.words().end());
  return message;
}

// It has answered the greeting before it is asked.
class ScriptedFollower final : public Channel {
 public:
  ScriptedFollower(Receiver& receiver, const wire::FollowerMessage& greeting)
      : receiver_(receiver), greeting_(greeting.SerializeAsString()) {}
  void Start(Receiver receiver) override {
    (receiver_ = std::move(receiver)).on_message(greeting_);
  }
  void Send(Message /*message*/) override {}
  size_t Backlog() const override { return 0; }
  void Close(absl::Duration /*patience*/) override {}
  std::string_view transport() const override { return "script"; }

 private:
  Receiver& receiver_;
  const std::string greeting_;
};

void Lead(std::string_view input) {
  static const std::unique_ptr<Bell> bell = Bell::Create().value();
  static const CpuModel cpu = CpuModel::Local().value();
  FollowerScript script;
  if (!script.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  RunStats stats;
  const RunLedger ledger(&stats);
  LinkOptions options;
  options.min_followers = script.min_followers() % 3;
  options.on_divergence = script.alert() ? OnDivergence::kAlert : OnDivergence::kHalt;
  FileTable files;
  Channel::Receiver ears[2];
  const bool greets = !script.steps().empty() && script.steps(0).message().has_welcome();
  std::vector<FollowerLink> links;
  links.push_back({"a", "",
                   std::make_unique<ScriptedFollower>(
                       ears[0], greets ? script.steps(0).message() : Welcome())});
  links.push_back({"b", "", std::make_unique<ScriptedFollower>(ears[1], Welcome())});
  Link link(
      *bell, files, ledger, options, std::move(links), [](const wire::Hello&, wire::Mismatch&) {},
      [](const std::shared_ptr<Finding>&) {});
  if (const auto agreed = link.Greet({{}, {}}, {cpu}); !agreed.ok()) {
    return FUZZ_CHECK(IsPlainText(std::string(agreed.status().message())));
  }

  uint64_t batches = 0;
  for (const FollowerScript::Step& step : script.steps()) {
    if (step.after_batch()) {
      link.AddRecords(ThreadId::kFirst, "records.", 1, 0);
      batches = link.Demand();
      link.Flush();
    }
    const uint64_t before = link.verified();
    ears[step.second()].on_message(step.noise().empty() ? step.message().SerializeAsString()
                                                        : step.noise());
    link.Receive();
    FUZZ_CHECK(before <= link.verified() && link.verified() <= batches);
  }
  Report report;
  link.Finish(report);
  for (const FollowerReport& follower : report.followers())
    FUZZ_CHECK(follower.events_verified() <= report.events());
  FUZZ_CHECK(IsPlainText(report.error()) && IsPlainText(ToJson(report)));
  FUZZ_CHECK(!report.has_divergence() || IsPlainText(Describe(report.divergence())));
}

std::vector<std::string> Conversations() {
  std::vector<wire::FollowerMessage> endings(4);
  endings[0] = Welcome();
  endings[1].set_file_request(std::string(32, 'h'));
  endings[2].set_failure("out of memory");
  wire::Divergence& divergence = *endings[3].mutable_mismatch()->mutable_divergence();
  divergence.set_kind("data");
  divergence.set_offset(1);
  divergence.add_recent_events("getpid() = 1");
  divergence.mutable_leader()->set_data("a");
  divergence.mutable_variant()->add_backtrace("main");
  std::vector<std::string> seeds;
  for (const wire::FollowerMessage& ending : endings) {
    FollowerScript script;
    *script.add_steps()->mutable_message() = Welcome();
    for (const bool second : {false, true}) {
      FollowerScript::Step& step = *script.add_steps();
      step.set_second(second);
      step.set_after_batch(true);
      step.mutable_message()->mutable_verdict()->set_verified(1);
    }
    *script.add_steps()->mutable_message() = ending;
    seeds.push_back(script.SerializeAsString());
  }
  return seeds;
}

const Registered leader({"leader", Lead, Conversations, []() -> const google::protobuf::Message& {
                           return FollowerScript::default_instance();
                         }});

}  // namespace

}  // namespace mvx
