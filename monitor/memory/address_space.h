// What mvx adds to one address space of a variant: the agent and the memory that it shares with
// the monitor.

#ifndef MVX_MONITOR_MEMORY_ADDRESS_SPACE_H_
#define MVX_MONITOR_MEMORY_ADDRESS_SPACE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "agents/abi/shared.h"
#include "base/unique_fd.h"
#include "kernel/layout.h"
#include "kernel/tracee.h"
#include "monitor/memory/memory_map.h"
#include "monitor/memory/shared_file.h"

namespace mvx {

class Task;

// The addresses of mvx's own mappings, which are the same in all of a variant's processes: the
// seccomp filter knows the agent's, and survives exec.
struct Zone {
  // How far into the reserved half of a window the zone may begin.
  static constexpr uint64_t kMaxOffset = uint64_t{4} << 30;
  static constexpr uint64_t kSlotSize = PageUp(sizeof(Slot));
  static constexpr uint32_t kMaxSlots = 12000;

  uint64_t agent = 0;

  // Room for the kernel's vDSO and its data, on the leader.
  Range kernel_vdso() const { return Span(agent + (uint64_t{1} << 20), uint64_t{1} << 20); }
  uint64_t injection_page() const { return agent + (uint64_t{4} << 20); }
  uint64_t run_page() const { return injection_page() + kPageSize; }
  uint64_t turn_page() const { return run_page() + kPageSize; }
  uint64_t process_page() const { return turn_page() + PageUp(sizeof(TurnPage)); }
  uint64_t slot(uint32_t index) const {
    return process_page() + PageUp(sizeof(ProcessPage)) + index * kSlotSize;
  }
  // For the private buffers of calls that the monitor makes.
  Range scratch() const { return Span(slot(kMaxSlots), uint64_t{8} << 30); }
};

// The threads, of one process or several, that take turns.
struct TurnGroup {
  // One without members, whose page is all zeros. It takes over `file`, which is shared.
  static absl::StatusOr<std::shared_ptr<TurnGroup>> Create(uint64_t id, UniqueFd file);

  uint64_t id = 0;
  std::shared_ptr<TurnPage> page;
  std::vector<Task*> members;
  // It begins with the page.
  UniqueFd file;
};

// Of the instructions that read a hidden input: cpuid, and those that read the timestamp counter.
struct Faults {
  bool operator==(const Faults&) const = default;
  void Add(Faults more) { *this = {cpuid || more.cpuid, counter || more.counter}; }

  bool cpuid = false;
  bool counter = false;
};

class AddressSpace {
 public:
  // What the monitor has to know of the program's code. A fork copies it.
  struct Code {
    // Where a thread goes on that meets a patch's trap.
    absl::flat_hash_map<uint64_t, uint64_t> redirects;
    // What late patches have replaced, by the address of their jump.
    std::map<uint64_t, std::string> replaced;
    uint64_t section_wrapper = 0;
    // As the program got it. The kernel's copy has the addresses from before the images moved.
    std::string auxiliary_vector;
    // See wire::Exec.
    std::string alias;
    // What the processor has to fault on in each thread.
    Faults faults = {.counter = true};

    // Where the executable begins to run, or 0.
    uint64_t Entry() const;
  };

  // The monitor's side of a new one. It takes part in `turn`, or else in a new one numbered
  // `turn_id`, whose first thread has the turn.
  static absl::StatusOr<std::shared_ptr<AddressSpace>> Create(MemoryMap map, Zone zone,
                                                              uint64_t turn_id,
                                                              std::shared_ptr<TurnGroup> turn);

  // Copies what the child of a fork has from its parent.
  void Inherit(const AddressSpace& parent) {
    map_ = parent.map_.Fork();
    code_ = parent.code_;
  }

  // The variant's side, in a process that has just executed a program. The tracee's gadget must
  // work, and is the agent's afterwards.
  absl::Status InstallAfterExec(Tracee& tracee, int agent_file, int run_file);
  // The same in the child of a fork, which so loses all access to its parent's.
  absl::Status InstallAfterFork(Tracee& tracee);

  // Takes part in another turn from now on. A `tracee` that is given gets to see its page.
  absl::Status JoinTurn(std::shared_ptr<TurnGroup> turn, Tracee* tracee);

  struct Lease {
    uint32_t index = 0;
    // Returns the slot when the last copy goes.
    std::shared_ptr<Slot> slot;
  };
  // A zeroed slot. For all but the first, `tracee` is a stopped thread of this address space.
  static absl::StatusOr<Lease> LeaseSlot(const std::shared_ptr<AddressSpace>& space,
                                         Tracee& tracee);

  // What has been written to the first `size` bytes of a slot.
  absl::StatusOr<std::vector<FileExtent>> ReadSlot(uint32_t index, uint64_t size) const;

  // Writes whatever the memory's protection.
  bool Poke(uint64_t address, std::string_view bytes) const;

  MemoryMap& map() { return map_; }
  Code& code() { return code_; }
  ProcessPage& page() const { return *page_; }
  const std::shared_ptr<TurnGroup>& turn() const { return turn_; }

 private:
  explicit AddressSpace(MemoryMap map) : map_(std::move(map)) {}
  absl::Status MapOwnFile(Tracee& tracee, uint64_t descriptor);

  Zone zone_;
  MemoryMap map_;
  Code code_;
  UniqueFd file_;
  UniqueFd memory_;
  std::shared_ptr<ProcessPage> page_;
  std::shared_ptr<TurnGroup> turn_;
  bool owns_turn_ = false;
  uint32_t slot_count_ = 1;
  std::vector<uint32_t> free_slots_ = {0};
};

// mmap at exactly `range`, in the tracee.
absl::Status MapFixed(Tracee& tracee, Range range, uint64_t protection, uint64_t flags,
                      uint64_t descriptor = 0, uint64_t offset = 0);

}  // namespace mvx

#endif  // MVX_MONITOR_MEMORY_ADDRESS_SPACE_H_
