#include "monitor/shm/memory.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "monitor/shm/stage.h"
#include "monitor/task/task.h"

namespace mvx {

namespace {

siginfo_t FaultAt(int signal, int code, uint64_t address) {
  siginfo_t info = {};
  info.si_signo = signal;
  info.si_code = code;
  info.si_addr = reinterpret_cast<void*>(address);
  return info;
}

// Quicker than an access by the thread, but it neither grows a stack nor says why it fails.
bool CopyFromOutside(Tracee& tracee, const Access& access) {
  if (access.kind == AccessKind::kRead) {
    return tracee.Read(access.address, access.taken, access.size) == access.size;
  }
  return access.kind == AccessKind::kWrite &&
         tracee.Write(access.address, access.given, access.size);
}

}  // namespace

bool SegmentMemory::Make(Access& access, const Stretch& stretch) {
  if (!stretch.shared) {
    access.done = access.size;
    if (CopyFromOutside(task_.tracee(), access)) return true;
    const std::optional<siginfo_t> fault = PerformInVariant(task_, access, access.address);
    if (!fault) return true;
    // Processors differ in which address of the page they name.
    const uint64_t address = fault->si_code == SI_KERNEL ? 0 : access.address + access.done;
    fault_ = FaultAt(fault->si_signo, fault->si_code, address);
    return false;
  }
  if (!stretch.Allows(Writes(access.kind))) {
    fault_ = FaultAt(SIGSEGV, SEGV_ACCERR, access.address);
    return false;
  }
  Replicate(access, stretch);
  if (access.faulted) fault_ = FaultAt(SIGBUS, BUS_ADRERR, access.address + access.done);
  return !access.faulted;
}

uint8_t* SegmentMemory::buffer() {
  if (buffer_ == nullptr) buffer_ = std::make_unique_for_overwrite<uint8_t[]>(2 * kMaxAccess);
  return buffer_.get();
}

size_t SegmentMemory::Transfer(Access whole, size_t size,
                               absl::FunctionRef<bool(Access&, const Stretch&)> make) {
  size_t done = 0;
  while (done < size) {
    Access part = whole;
    part.address += done;
    const Stretch stretch = Locate(part.address);
    part.size = static_cast<uint32_t>(std::clamp<uint64_t>(
        std::min(size - done, stretch.range.end - part.address), 1, kMaxAccess));
    if (part.given != nullptr) part.given += done;
    if (part.taken != nullptr) part.taken += done;
    const bool made = make(part, stretch);
    done += part.done;
    if (!made) break;
    whole.continued |= stretch.shared;
  }
  return done;
}

size_t SegmentMemory::Read(AccessOrigin origin, uint64_t address, std::span<uint8_t> bytes) {
  return Transfer(
      {.kind = AccessKind::kRead, .origin = origin, .address = address, .taken = bytes.data()},
      bytes.size(), std::bind_front(&SegmentMemory::Make, this));
}

size_t SegmentMemory::Write(AccessOrigin origin, uint64_t address, std::span<const uint8_t> bytes) {
  return Transfer(
      {.kind = AccessKind::kWrite, .origin = origin, .address = address, .given = bytes.data()},
      bytes.size(), std::bind_front(&SegmentMemory::Make, this));
}

size_t SegmentMemory::TransferUnseen(Access whole, size_t size, bool only_tries) {
  return Transfer(whole, size, [&](Access& part, const Stretch& stretch) {
    if (!stretch.shared) return Make(part, stretch);
    if (!stretch.Allows(Writes(part.kind))) return false;
    part.done = part.size;
    if (!only_tries) MakeUnseen(part, stretch);
    return !part.faulted;
  });
}

size_t SegmentMemory::Read(Phase phase, uint64_t address, void* to, size_t size) {
  auto* bytes = static_cast<uint8_t*>(to);
  if (phase == kPlanning) return Read(AccessOrigin::kCall, address, {bytes, size});
  // The last byte of a buffer may lie beyond the end of the file, and the call never get that far.
  return TransferUnseen({.kind = AccessKind::kRead, .address = address, .taken = bytes}, size,
                        phase == kPreparing && size == 1);
}

bool SegmentMemory::Write(Phase phase, uint64_t address, const void* from, size_t size) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  return TransferUnseen({.kind = AccessKind::kWrite, .address = address, .given = bytes}, size,
                        phase != kFinishing) == size;
}

}  // namespace mvx
