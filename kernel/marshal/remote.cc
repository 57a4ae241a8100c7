#include "kernel/marshal/remote.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "base/sha256.h"
#include "kernel/marshal/entry.h"
#include "kernel/marshal/outcome.h"

namespace mvx {

namespace {

void WriteSha256(const uint8_t* bytes, size_t size, uint8_t* digest) {
  const std::string sum = Sha256({reinterpret_cast<const char*>(bytes), size});
  memcpy(digest, sum.data(), BlobHeader::kStrongDigestSize);
}

std::string AsString(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// A call may offer far more room than the host has. Only what is touched then costs memory.
std::shared_ptr<uint8_t[]> Reserve(size_t size) {
  if (size <= size_t{1} << 24) return std::make_shared_for_overwrite<uint8_t[]>(size);
  void* room = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  return {static_cast<uint8_t*>(room), [size](uint8_t* start) { munmap(start, size); }};
}

}  // namespace

RemoteCall::RemoteCall(Tracee& tracee, const Syscall* row, const Call& call,
                       SegmentBuffers* segments, uint64_t send_limit)
    // Reading a segment is an event, so such a call cannot be planned twice.
    : tracee_(tracee),
      own_plan_{row, call, segments == nullptr ? send_limit : kNoSendLimit},
      segments_(segments) {
  Plan();
}

void RemoteCall::SetSendLimit(uint64_t send_limit) {
  if (send_limit == this->send_limit() || segments_ != nullptr) return;
  plan_ = {plan_.row, plan_.call, send_limit};
  Plan();
}

void RemoteCall::SetRow(const Syscall* row) {
  if (row == plan_.row) return;
  plan_ = {row, plan_.call, plan_.send_limit};
  phase_ = SegmentBuffers::kPlanning;
  Plan();
}

void RemoteCall::Plan() {
  if (row() != nullptr) plan_.summary = MakePlan(*row(), plan_.call, *this, plan_.send_limit);
  for (const Region& region : plan_.regions)
    plan_.touches_segment |= InSegment(region.address, region.size);
  phase_ = SegmentBuffers::kPreparing;
  last_page_ = {};
}

// The strings of an exec are many and short, and lie side by side.
bool RemoteCall::ReadFromLastPage(uint64_t address, void* to, size_t size) {
  if (phase_ != SegmentBuffers::kPlanning || row()->handling != Handling::kExec ||
      segments_ != nullptr || size > kPageSize - address % kPageSize) {
    return false;
  }
  if (last_page_.bytes.empty() || last_page_.start != PageDown(address)) {
    last_page_ = {PageDown(address), std::string(kPageSize, '\0')};
    last_page_.bytes.resize(tracee_.Read(last_page_.start, last_page_.bytes.data(), kPageSize));
  }
  return last_page_.bytes.size() == kPageSize &&
         last_page_.bytes.copy(static_cast<char*>(to), size, address % kPageSize) == size;
}

size_t RemoteCall::Read(uint64_t address, void* to, size_t size) {
  if (ReadFromLastPage(address, to, size)) return size;
  return InSegment(address, size) ? segments_->Read(phase_, address, to, size)
                                  : tracee_.Read(address, to, size);
}

bool RemoteCall::Write(uint64_t address, const void* from, size_t size) {
  return InSegment(address, size) ? segments_->Write(phase_, address, from, size)
                                  : tracee_.Write(address, from, size);
}

uint8_t* RemoteCall::Allocate(size_t size) {
  // Room that is never touched costs no memory, so upper bounds may be generous.
  return plan_.copies.emplace_back(new (std::nothrow) uint8_t[size]).get();
}

std::string RemoteCall::Entry(const Layout& layout, uint8_t flags) const {
  const auto record = std::make_unique_for_overwrite<uint8_t[]>(plan_.summary.entry_size);
  if (is_exempt_) return AsString(record.get(), EncodeExemptEntry(plan_.call, flags, record.get()));
  return AsString(record.get(), EncodeEntry(plan_.row, plan_.call, plan_.regions, layout, flags,
                                            WriteSha256, record.get()));
}

std::string RemoteCall::Result(uint8_t entry_flags, int64_t value, uint32_t ticket) {
  phase_ = SegmentBuffers::kFinishing;
  const std::shared_ptr<uint8_t[]> record = Reserve(plan_.summary.result_size);
  if (record == nullptr) return "";
  const size_t size = CollectOutputs(*this, value, record.get() + OutputsOffset(entry_flags));
  const size_t whole = FinishResult(record.get(), entry_flags, value, ticket, size, false);
  if (is_exempt_ && !summary().shortened) MarkIfAllWritten(record.get(), plan_.regions);
  return AsString(record.get(), whole);
}

const uint8_t* RemoteCall::Input(int arg, size_t size) const {
  for (const Region& region : plan_.regions) {
    if (region.arg == arg) return region.size >= size ? region.copy : nullptr;
  }
  return nullptr;
}

std::string_view RemoteCall::BlobData(size_t index) const {
  for (const Region& region : plan_.regions) {
    if (!HasBlob(region) || index-- != 0) continue;
    if (!(region.direction & kIn)) break;
    return {reinterpret_cast<const char*>(region.copy), region.size};
  }
  return {};
}

}  // namespace mvx
