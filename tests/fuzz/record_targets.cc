// Records, the memory that calls name, and rings.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "follower/link/stream.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"
#include "kernel/marshal/redirect.h"
#include "kernel/marshal/remote.h"
#include "kernel/marshal/text.h"
#include "monitor/explain/explain.h"
#include "tests/fuzz/target.h"

namespace mvx {

namespace {

using Seeds = std::vector<std::string>;

constexpr Layout kLayout = {kCodeWindows.start, kCodeWindows.start + kWindowSize, kWindowSize};
constexpr uint64_t kBase = 0x1000;

// A call of a variant whose whole memory is `memory`, at kBase.
class FakeCall {
 public:
  FakeCall(const Syscall& row, const Call& call, std::string_view memory)
      : memory_(memory), call_(call), row_(row), summary_(MakePlan(row, call_, *this)) {}

  const PlanSummary& summary() const { return summary_; }

  // The buffer is exactly as large as the plan says, for ASan to guard.
  std::string Entry(uint8_t flags) {
    std::vector<uint8_t> record(summary_.entry_size);
    const size_t size = EncodeEntry(&row_, call_, regions_, kLayout, flags, nullptr, record.data());
    return {record.begin(), record.begin() + static_cast<ptrdiff_t>(size)};
  }

  size_t Read(uint64_t address, void* to, size_t size) {
    return address - kBase < memory_.size()
               ? memory_.copy(static_cast<char*>(to), size, address - kBase)
               : 0;
  }
  bool Write(uint64_t address, const void* from, size_t size) {
    if (address - kBase > memory_.size() || size > memory_.size() - (address - kBase)) return false;
    memcpy(memory_.data() + (address - kBase), from, size);
    return true;
  }
  // Runs out of room, as an agent does.
  uint8_t* Allocate(size_t size) {
    if (size > kMaxAgentRecord - allocated_) return nullptr;
    allocated_ += size;
    return copies_.emplace_back(new uint8_t[size]()).get();
  }
  Region* AddRegion() { return &regions_.emplace_back(); }
  std::span<Region> regions() { return regions_; }

 private:
  std::string memory_;
  size_t allocated_ = 0;
  std::vector<std::unique_ptr<uint8_t[]>> copies_;
  std::vector<Region> regions_;
  const Call call_;
  const Syscall& row_;
  const PlanSummary summary_;
};

// A call, its result and then the variant's memory, which also serves as a leader's outputs.
void Calls(std::string_view input) {
  Call call = Take<Call>(input);
  const auto result = Take<int32_t>(input);
  const Syscall* row = FindRow(call);
  if (row == nullptr) return;
  FakeCall fake(*row, call, input);
  if (fake.summary().overflowed || fake.summary().result_size > kMaxAgentRecord) return;
  for (const uint8_t flags : {uint8_t{0}, uint8_t{RecordHeader::kHeld}}) {
    const std::string entry = fake.Entry(flags);
    FUZZ_CHECK(ParseEntry(entry).has_value() && IsPlainText(FormatRecord(entry)));
  }
  std::vector<uint8_t> outputs(fake.summary().result_size - OutputsOffset(RecordHeader::kYields));
  outputs.resize(CollectOutputs(fake, result, outputs.data()));
  Untranslated as_is;
  FUZZ_CHECK(ApplyOutputs(fake, outputs, as_is));
  std::vector<uint8_t> forged(input.begin(), input.end());
  ApplyOutputs(fake, forged, as_is);
  if (!fake.summary().faulty && PrepareOutputs(fake))
    Redirect(fake, call, [](const Region&) { return kBase; });
}

std::string SampleMemory() {
  const auto at = [](uint64_t offset) { return reinterpret_cast<iovec*>(kBase + offset); };
  msghdr message = {};
  message.msg_name = at(128);
  message.msg_namelen = 16;
  message.msg_iov = at(64);
  message.msg_iovlen = 2;
  message.msg_control = at(96);
  message.msg_controllen = 24;
  const uint64_t rest[] = {0, kBase + 128, 8,       kBase + 136, 16, 20, SOL_SOCKET,
                           0, 0,           AF_INET, 1,           2,  0};
  return Bytes(message) + Bytes(rest);
}

const Registered calls({"calls", Calls, [] {
                          Seeds seeds;
                          for (uint64_t number = 0; number < 512; ++number) {
                            for (const Syscall& row : RowsOf(number)) {
                              Call call = {number};
                              for (size_t i = 0; i < row.arg_count; ++i) {
                                call.args[i] = !row.args[i].points_to_memory()   ? 2
                                               : row.args[i].kind == Arg::kIovec ? kBase + 64
                                                                                 : kBase;
                              }
                              for (const Condition& condition : row.conditions) {
                                if (condition.arg != kNoArg)
                                  call.args[condition.arg] = condition.value;
                              }
                              seeds.push_back(Bytes(call) + Bytes(int32_t{2}) + SampleMemory());
                            }
                          }
                          return seeds;
                        }});

std::string SampleEntry(const Call& call) {
  return FakeCall(*FindRow(call), call, SampleMemory()).Entry(0);
}

// Two records, as a leader and a follower might disagree on them.
void Records(std::string_view input) {
  const size_t first_size = std::min<size_t>(Take<uint16_t>(input), input.size());
  // Copies, so that ASan sees where each ends.
  const std::vector<char> first(input.begin(), input.begin() + first_size);
  const std::vector<char> second(input.begin() + first_size, input.end());
  const std::string_view leaders(first.data(), first.size());
  const std::string_view followers(second.data(), second.size());
  const Clues clues = {kLayout, [](uint64_t) { return ""; }, {1, 2}};
  wire::Divergence divergence;
  ExplainEntries(leaders, followers, clues, divergence);
  ExplainData(leaders, followers, clues, divergence);
  for (const wire::Side& side : {divergence.leader(), divergence.variant()}) {
    FUZZ_CHECK(IsPlainText(side.call()) && IsPlainText(side.data()));
  }
  FUZZ_CHECK(IsPlainText(divergence.hint()) && IsPlainText(divergence.syscall()));
}

const Registered records(
    {"records", Records, [] {
       const Seeds samples = {
           SampleEntry({SYS_sendmsg, {3, kBase}}), SampleEntry({SYS_write, {1, kBase, 64}}),
           SampleEntry({SYS_write, {1, kBase + 8, 64}}), SampleEntry({SYS_open, {kBase}}),
           Bytes(ResultHeader{{.size = 16, .flags = RecordHeader::kResult}, -2})};
       Seeds seeds;
       for (const std::string& first : samples) {
         for (const std::string& second : samples)
           seeds.push_back(Bytes(static_cast<uint16_t>(first.size())) + first + second);
       }
       return seeds;
     }});

// A follower's stream, between a leader that sends any records and a variant that claims anything.
void FollowersRing(std::string_view input) {
  static const auto slot = std::make_unique<Slot>();
  Stream stream;
  stream.Attach(slot.get());
  uint64_t backlog = 0;
  for (uint64_t batch = 1; !input.empty(); ++batch) {
    const auto action = Take<uint8_t>(input);
    const auto amount = Take<uint8_t>(input);
    wire::Chunk chunk;
    if (action % 8 < 2 && amount != 0 && !input.empty()) {
      const std::string bytes(input.substr(0, amount));
      input.remove_prefix(bytes.size());
      action % 8 == 0 ? chunk.set_records(bytes) : chunk.mutable_event()->set_entry(bytes);
      backlog += chunk.ByteSizeLong();
      stream.Add(std::move(chunk), batch);
    }
    if (action % 8 == 2) slot->ring.consumed += amount;
    if (action % 8 == 3) slot->ring.consumed = slot->ring.written = Take<uint64_t>(input);
    if (action % 8 == 4 && !stream.empty()) stream.Pop();
    if (action % 8 == 5) stream.Attach(amount % 2 == 0 ? slot.get() : nullptr);
    if (action % 8 == 6) stream.set_paused(amount % 2 == 0);
    stream.Sync();
    const uint64_t dropped = stream.TakeDropped();
    FUZZ_CHECK(dropped <= backlog);
    backlog -= dropped;
    FUZZ_CHECK(stream.empty() == (backlog == 0));
  }
  for (const std::string& line : stream.Recent()) FUZZ_CHECK(IsPlainText(line));
  FUZZ_CHECK(stream.empty() || IsPlainText(stream.DescribeNext()));
}

const Registered ring({"ring", FollowersRing, [] {
                         const std::string entry = SampleEntry({SYS_close, {3}});
                         const auto step = [](uint8_t action, size_t amount) {
                           return Bytes(action) + Bytes(static_cast<uint8_t>(amount));
                         };
                         return Seeds{step(0, 2 * entry.size()) + entry + entry +
                                      step(1, entry.size()) + entry + step(2, entry.size()) +
                                      step(4, 0) + step(5, 0) + step(4, 0)};
                       }});

}  // namespace

}  // namespace mvx
