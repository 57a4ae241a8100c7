#include "monitor/task/round_state.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "monitor/task/general_registers.h"
#include "monitor/task/stepping.h"

namespace mvx {

namespace {

constexpr uint64_t kMaxWritten = uint64_t{64} << 10;

// Empty if the thread cannot read them all.
std::optional<std::string> ReadRange(Tracee& tracee, Range range) {
  std::string bytes(range.size(), '\0');
  if (tracee.Read(range.start, bytes.data(), bytes.size()) != bytes.size()) return std::nullopt;
  return bytes;
}

}  // namespace

RoundState::RoundState(Tracee& tracee) : tracee_(&tracee), regs_(tracee.regs) { ReadVectors(); }

void RoundState::ReadVectors() {
  memcpy(&vectors_, &tracee_->ExtendedRegisters()[kVectorsOffset], sizeof vectors_);
}

std::string RoundState::ExtendedRegisters() const {
  std::string extended = tracee_->ExtendedRegisters();
  memcpy(&extended[kVectorsOffset], &vectors_, sizeof vectors_);
  extended[kPartsOffset] |= 2;
  return extended;
}

RoundState::Byte RoundState::ByteAt(uint64_t address) const {
  const auto found = written_.find(address);
  return found != written_.end() ? found->second
                                 : Byte{tracee_->Read<uint8_t>(address).value_or(0)};
}

uint64_t RoundState::WordAt(uint64_t address) const {
  uint64_t word = 0;
  for (uint64_t i = 0; i < sizeof word; ++i) word |= uint64_t{ByteAt(address + i).value} << 8 * i;
  return word;
}

bool RoundState::Varies(std::span<const Range> ranges) const {
  return std::ranges::any_of(ranges, [this](Range range) {
    return std::any_of(written_.lower_bound(range.start), written_.lower_bound(range.end),
                       [](const auto& entry) { return entry.second.varies; });
  });
}

// Fails if a store there would fault.
bool RoundState::Vary(std::span<const Range> ranges) {
  for (const Range range : ranges) {
    const std::optional<std::string> bytes = ReadRange(*tracee_, range);
    if (!bytes || !tracee_->Write(range.start, bytes->data(), bytes->size())) return false;
    for (uint64_t i = 0; i < range.size(); ++i) {
      const Byte present = {static_cast<uint8_t>((*bytes)[i])};
      written_.try_emplace(range.start + i, present).first->second.varies = true;
    }
  }
  return true;
}

bool RoundState::Run(const Flow& flow, bool varies) {
  std::vector<std::pair<uint64_t, std::string>> originals;
  const absl::Cleanup restore = [&originals, tid = tracee_->tid()] {
    for (; !originals.empty(); originals.pop_back()) {
      const auto& [address, bytes] = originals.back();
      WriteProcessMemory(tid, address, bytes.data(), bytes.size());
    }
  };
  const auto show = [&](Range range, bool is_store) {
    const auto first = written_.lower_bound(range.start);
    const auto end = written_.lower_bound(range.end);
    if (first == end && !is_store) return true;
    std::optional<std::string> bytes = ReadRange(*tracee_, range);
    if (!bytes) return false;
    originals.emplace_back(range.start, *bytes);
    for (auto each = first; each != end; ++each)
      (*bytes)[each->first - range.start] = static_cast<char>(each->second.value);
    return tracee_->Write(range.start, bytes->data(), bytes->size());
  };
  const bool uses_vectors = (flow.reads | flow.writes) >> kFirstVectorBit != 0;
  if (uses_vectors) tracee_->SetExtendedRegisters(ExtendedRegisters());
  if (!std::ranges::all_of(flow.loads, [&](Range range) { return show(range, false); }) ||
      !std::ranges::all_of(flow.stores, [&](Range range) { return show(range, true); }) ||
      !StepOnce(*tracee_)) {
    return false;
  }
  regs_ = tracee_->regs;
  if (uses_vectors) ReadVectors();
  for (const Range range : flow.stores) {
    const std::string bytes = ReadRange(*tracee_, range).value_or("");
    for (uint64_t i = 0; i < bytes.size(); ++i)
      written_[range.start + i] = {static_cast<uint8_t>(bytes[i]), varies};
  }
  return true;
}

// What is loaded from such an address varies wherever it lies. A store changes all that it can.
RoundState::Step::Kind RoundState::FollowVaryingAddress(const cs_insn& instruction, Flow& flow) {
  if (flow.uses_stack) return Step::kEnd;
  flow.loads.clear();
  if (flow.stores.empty()) return Step::kPlain;
  const std::optional<Bounds::Interval> starts = bounds_.OfAddress(instruction);
  if (!starts || starts->high - starts->low > kMaxWritten) return Step::kWideStore;
  flow.stores = {{starts->low, starts->high + flow.stores.front().size()}};
  return Step::kPlain;
}

RoundState::Step RoundState::Advance(const std::set<uint64_t>& forks, bool passes_faults) {
  tracee_->regs = regs_;
  const cs_insn* instruction = NextToStep(*tracee_, /*allows_pushf=*/false);
  std::optional<Flow> flow = instruction != nullptr ? FlowOf(*instruction, regs_) : std::nullopt;
  if (!flow || written_.size() > kMaxWritten) return {};
  bounds_.Fix(regs_, varying_);
  const bool wanders = (varying_ & flow->steers) != 0;
  const Step::Kind reach = wanders ? FollowVaryingAddress(*instruction, *flow) : Step::kPlain;
  if (reach != Step::kPlain) return {reach};

  // The decoder misses much of what other instructions read as they write a vector register.
  bool varies = wanders || (varying_ & flow->reads) != 0 || Varies(flow->loads) ||
                (flow->writes >> kFirstVectorBit != 0 && !flow->moves_vector);
  const uint64_t next = regs_.rip + instruction->size;
  if (flow->target != 0 && (varies || forks.contains(regs_.rip))) {
    regs_.rip = next;
    return {Step::kFork, flow->target};
  }
  if (varies && (flow->branches || (flow->writes & kStack))) return {};
  const bool calls = instruction->id == X86_INS_CALL;
  bounds_.Follow(*instruction, flow->writes);
  if (!varies || flow->uses_stack) {
    if (!Run(*flow, varies)) {
      if (!passes_faults || flow->uses_stack || flow->branches || !flow->stores.empty()) return {};
      varies = true;
      bounds_ = {};
      regs_.rip = next;
    }
  } else {
    const auto is_readable = [this](Range range) { return ReadRange(*tracee_, range).has_value(); };
    if (!std::ranges::all_of(flow->loads, is_readable) || !Vary(flow->stores)) return {};
    regs_.rip = next;
  }
  const RegisterSet kept = flow->keeps_some_flags ? RegisterSet{1} << kFlagsBit : 0;
  varying_ = varies ? varying_ | flow->writes : varying_ & (~flow->writes | kept);
  frames_.erase(frames_.begin(), frames_.lower_bound(regs_.rsp));
  if (calls) frames_.insert(regs_.rsp);
  return {flow->branches ? Step::kBranch : Step::kPlain, 0, flow->writes};
}

bool RoundState::IsAtPlaceOf(const RoundState& other) const {
  const auto is_alike = [&](uint64_t frame) { return WordAt(frame) == other.WordAt(frame); };
  return regs_.rip == other.regs_.rip && regs_.rsp == other.regs_.rsp &&
         std::ranges::all_of(frames_, is_alike) && std::ranges::all_of(other.frames_, is_alike);
}

bool RoundState::Include(const RoundState& other) {
  RegisterSet varying = varying_ | other.varying_;
  for (size_t i = 0; i < kGeneralRegisters.size(); ++i) {
    if (regs_.*kGeneralRegisters[i] != other.regs_.*kGeneralRegisters[i])
      varying |= RegisterSet{1} << i;
    if (vectors_[i] != other.vectors_[i]) varying |= RegisterSet{1} << (kFirstVectorBit + i);
  }
  if ((regs_.eflags ^ other.regs_.eflags) & kArithmeticFlags)
    varying |= RegisterSet{1} << kFlagsBit;
  bool grew = std::exchange(varying_, varying) != varying;
  frames_.insert(other.frames_.begin(), other.frames_.end());
  for (const auto& [address, byte] : other.written_) {
    if (!written_.contains(address)) written_.emplace(address, ByteAt(address));
  }
  for (auto& [address, own] : written_) {
    if (own.varies) continue;
    const Byte others = other.ByteAt(address);
    own.varies = others.varies || others.value != own.value;
    grew |= own.varies;
  }
  return grew;
}

}  // namespace mvx
