#include "monitor/memory/address_space.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"
#include "agents/abi/shm/shared.h"
#include "agents/embedded.h"
#include "base/files.h"
#include "base/status.h"
#include "kernel/fd_injector.h"
#include "kernel/proc.h"
#include "kernel/syscalls/results.h"
#include "monitor/memory/shared_file.h"

namespace mvx {

namespace {

constexpr uint64_t kReadWrite = PROT_READ | PROT_WRITE;

static_assert(Zone::kMaxOffset + (uint64_t{16} << 20) + Zone::kMaxSlots * Zone::kSlotSize +
                  (uint64_t{8} << 30) <
              kWindowSize / 2);

}  // namespace

absl::Status MapFixed(Tracee& tracee, Range range, uint64_t protection, uint64_t flags,
                      uint64_t descriptor, uint64_t offset) {
  const int64_t result = tracee.Run(
      {SYS_mmap, {range.start, range.size(), protection, flags | MAP_FIXED, descriptor, offset}});
  if (!IsError(result)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "cannot map %d bytes in the variant: %s", range.size(), strerror(static_cast<int>(-result))));
}

absl::StatusOr<std::shared_ptr<TurnGroup>> TurnGroup::Create(uint64_t id, UniqueFd file) {
  if (!file.valid()) return ErrnoError("cannot create shared memory");
  MVX_ASSIGN_OR_RETURN(auto page, MapShared<TurnPage>(file.get(), 0));
  return std::make_shared<TurnGroup>(TurnGroup{id, std::move(page), {}, std::move(file)});
}

uint64_t AddressSpace::Code::Entry() const {
  for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= auxiliary_vector.size();
       at += sizeof(Elf64_auxv_t)) {
    const auto item = Load<Elf64_auxv_t>(&auxiliary_vector[at]);
    if (item.a_type == AT_ENTRY) return item.a_un.a_val;
  }
  return 0;
}

// The file holds the zone from the turn page on.
absl::StatusOr<std::shared_ptr<AddressSpace>> AddressSpace::Create(
    MemoryMap map, Zone zone, uint64_t turn_id, std::shared_ptr<TurnGroup> turn) {
  MVX_ASSIGN_OR_RETURN(UniqueFd file, CreateSharedFile("mvx-state"));
  MVX_ASSIGN_OR_RETURN(auto page,
                       MapShared<ProcessPage>(file.get(), zone.process_page() - zone.turn_page()));
  std::shared_ptr<AddressSpace> space(new AddressSpace(std::move(map)));
  space->owns_turn_ = turn == nullptr;
  if (space->owns_turn_) {
    MVX_ASSIGN_OR_RETURN(
        turn, TurnGroup::Create(turn_id, UniqueFd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0))));
    turn->page->next = 1;
  }
  space->zone_ = zone;
  space->file_ = std::move(file);
  space->page_ = std::move(page);
  space->turn_ = std::move(turn);
  return space;
}

absl::Status AddressSpace::MapOwnFile(Tracee& tracee, uint64_t descriptor) {
  memory_.Reset(open(ProcPath(tracee.tid(), "mem").c_str(), O_RDWR | O_CLOEXEC));
  if (!memory_.valid()) return ErrnoError("cannot open the variant's memory");
  const uint64_t start = owns_turn_ ? zone_.turn_page() : zone_.process_page();
  return MapFixed(tracee, {start, zone_.slot(slot_count_)}, kReadWrite, MAP_SHARED, descriptor,
                  start - zone_.turn_page());
}

absl::Status AddressSpace::InstallAfterExec(Tracee& tracee, int agent_file, int run_file) {
  MVX_RETURN_IF_ERROR(MapFixed(tracee, Span(zone_.injection_page(), kPageSize), kReadWrite,
                               MAP_PRIVATE | MAP_ANONYMOUS));
  MVX_ASSIGN_OR_RETURN(FdInjector injector,
                       FdInjector::Open(tracee, tracee.tid(), zone_.injection_page()));
  MVX_ASSIGN_OR_RETURN(const auto injected,
                       injector.Inject(tracee, {agent_file, run_file, file_.get()}));
  // Shared, from a read-only descriptor: then not even /proc/PID/mem can write to the agent.
  MVX_RETURN_IF_ERROR(MapFixed(tracee, Span(zone_.agent, PageUp(AgentCode().size())),
                               PROT_READ | PROT_EXEC, MAP_SHARED, injected[0]));
  tracee.set_gadget(zone_.agent + AgentOffsets().gadget);
  absl::Status status =
      MapFixed(tracee, Span(zone_.run_page(), kPageSize), kReadWrite, MAP_SHARED, injected[1]);
  status.Update(MapOwnFile(tracee, injected[2]));
  status.Update(MapFixed(tracee, Span(zone_.agent + SegmentTable::kOffset, sizeof(SegmentTable)),
                         PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS));
  injector.Close(tracee);
  return status;
}

absl::Status AddressSpace::InstallAfterFork(Tracee& tracee) {
  tracee.Run({SYS_munmap, {zone_.process_page(), zone_.scratch().end - zone_.process_page()}});
  MVX_ASSIGN_OR_RETURN(FdInjector injector,
                       FdInjector::Open(tracee, tracee.tid(), zone_.injection_page()));
  MVX_ASSIGN_OR_RETURN(const auto injected, injector.Inject(tracee, {file_.get()}));
  absl::Status status = MapOwnFile(tracee, injected.front());
  injector.Close(tracee);
  return status;
}

absl::Status AddressSpace::JoinTurn(std::shared_ptr<TurnGroup> turn, Tracee* tracee) {
  turn_ = std::move(turn);
  if (tracee == nullptr) return absl::OkStatus();
  MVX_ASSIGN_OR_RETURN(FdInjector injector,
                       FdInjector::Open(*tracee, tracee->tid(), zone_.injection_page()));
  MVX_ASSIGN_OR_RETURN(const auto injected, injector.Inject(*tracee, {turn_->file.get()}));
  absl::Status status = MapFixed(*tracee, {zone_.turn_page(), zone_.process_page()}, kReadWrite,
                                 MAP_SHARED, injected.front());
  injector.Close(*tracee);
  return status;
}

absl::StatusOr<AddressSpace::Lease> AddressSpace::LeaseSlot(
    const std::shared_ptr<AddressSpace>& space, Tracee& tracee) {
  const Zone& zone = space->zone_;
  if (space->free_slots_.empty()) {
    const uint32_t index = space->slot_count_;
    if (index == Zone::kMaxSlots ||
        IsError(tracee.Run(
            {SYS_mremap, {zone.slot(index - 1), Zone::kSlotSize, 2 * Zone::kSlotSize}}))) {
      return absl::ResourceExhaustedError("no room for another thread");
    }
    space->free_slots_.push_back(space->slot_count_++);
  }
  const uint32_t index = space->free_slots_.back();
  const uint64_t offset = zone.slot(index) - zone.turn_page();
  MVX_ASSIGN_OR_RETURN(std::shared_ptr<Slot> mapped, MapShared<Slot>(space->file_.get(), offset));
  space->free_slots_.pop_back();
  const auto release = [space, index, offset, keep = mapped](Slot* /*slot*/) {
    fallocate(space->file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(offset), Zone::kSlotSize);
    space->free_slots_.push_back(index);
  };
  return Lease{index, std::shared_ptr<Slot>(mapped.get(), release)};
}

absl::StatusOr<std::vector<FileExtent>> AddressSpace::ReadSlot(uint32_t index,
                                                               uint64_t size) const {
  return ReadExtents(file_.get(), Span(zone_.slot(index) - zone_.turn_page(), size));
}

bool AddressSpace::Poke(uint64_t address, std::string_view bytes) const {
  return pwrite(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         std::ssize(bytes);
}

}  // namespace mvx
