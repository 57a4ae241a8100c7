#include "follower/clone/rebuild.h"

#include <asm/prctl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <set>
#include <utility>

#include "base/files.h"
#include "base/status.h"
#include "follower/clone/threads.h"
#include "follower/memory/file_fetcher.h"
#include "follower/task/mappings.h"
#include "follower/task/mirror.h"
#include "follower/task/shared_memory.h"
#include "kernel/proc.h"

namespace mvx {

namespace {

constexpr size_t kMaxThreads = size_t{1} << 16;
constexpr int kMaxObjects = 1 << 16;

// Those counts are of the source's fibers.
void ForgetWaits(const snapshot::TurnGroup& saved, TurnPage& page) {
  for (TurnPage::Lane& lane : page.lanes) lane.monitor_waits = 0;
  const auto clock_at = [](uint64_t offset) {
    return (std::max(offset, offsetof(TurnPage, clocks)) - offsetof(TurnPage, clocks)) /
           sizeof(SyncClock);
  };
  for (const snapshot::Extent& extent : saved.page()) {
    const size_t end = clock_at(extent.offset() + extent.bytes().size());
    for (size_t i = clock_at(extent.offset()); i < end; ++i) page.clocks[i].monitor_waits = 0;
  }
}

std::shared_ptr<FollowerSpace> RestoreKnowledge(const snapshot::Space& saved,
                                                AddressSpace::Code& code) {
  code.redirects.insert(saved.redirects().begin(), saved.redirects().end());
  code.replaced.insert(saved.replaced().begin(), saved.replaced().end());
  code.section_wrapper = saved.section_wrapper();
  code.auxiliary_vector = saved.auxiliary_vector();
  code.alias = saved.alias();
  code.faults = {saved.faults_on_cpuid(), !saved.allows_counter()};
  auto state = std::make_shared<FollowerSpace>();
  state->heap_end = saved.heap_end();
  state->cookies.insert(saved.cookies().begin(), saved.cookies().end());
  return state;
}

}  // namespace

absl::Status Rebuild::CheckShape() const {
  std::set<uint64_t> ids = {static_cast<uint64_t>(ThreadId::kRun)};
  for (const snapshot::Space& space : state_.spaces()) {
    if (space.processes().empty() ||
        std::cmp_greater_equal(space.turn_group(), state_.turn_groups_size()))
      return Damaged("address space");
    std::set<uint32_t> slots;
    for (uint32_t index = 0; const snapshot::Process& process : space.processes()) {
      if (process.threads().empty() || (process.has_sibling() && process.sibling() >= index))
        return Damaged("process");
      ++index;
      for (const snapshot::Thread& thread : process.threads()) {
        if (!ids.insert(thread.id()).second || ids.size() > kMaxThreads ||
            thread.slot_index() >= Zone::kMaxSlots || !slots.insert(thread.slot_index()).second) {
          return Damaged("list of threads");
        }
      }
    }
  }
  if (state_.spaces().empty() || state_.objects_size() > kMaxObjects ||
      state_.turn_groups_size() > kMaxObjects)
    return Damaged("list of parts");
  if (const uint64_t available = AvailableMemory(); state_.content_size() > available) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the program has ", state_.content_size() >> 20,
                     " MiB of memory, and this follower's host has only ", available >> 20,
                     " MiB available.\nUse a larger host."));
  }
  return absl::OkStatus();
}

absl::Status Rebuild::MakeShared() {
  for (const snapshot::Object& object : state_.objects()) {
    MVX_ASSIGN_OR_RETURN(objects_.emplace_back(), CreateSharedFile("mvx-copy"));
    if (ftruncate(objects_.back().get(), static_cast<off_t>(object.size())) != 0)
      return ErrnoError("cannot grow shared memory");
  }
  for (const snapshot::TurnGroup& saved : state_.turn_groups()) {
    MVX_ASSIGN_OR_RETURN(UniqueFd file, CreateSharedFile("mvx-turn"));
    MVX_ASSIGN_OR_RETURN(groups_.emplace_back(), TurnGroup::Create(saved.id(), std::move(file)));
    TurnPage& page = *groups_.back()->page;
    if (!RestoreExtents(saved.page(), &page, sizeof page)) return Damaged("turn");
    ForgetWaits(saved, page);
    parts_.owner.OnTurnGroup(groups_.back());
  }
  return absl::OkStatus();
}

absl::StatusOr<FollowerTask*> Rebuild::AddChild(FollowerTask& parent, uint64_t flags,
                                                const snapshot::Thread& saved) {
  FollowerTask* child = nullptr;
  MVX_RETURN_IF_ERROR(Spawn(parent, flags, [&](pid_t tid) {
    child = &parts_.owner.AddThread(ThreadId{saved.id()}, tid);
  }));
  child->tracee().AwaitBirth();
  child->tracee().set_gadget(parent.tracee().gadget());
  return child;
}

absl::Status Rebuild::Build(const Starter& start) {
  MVX_RETURN_IF_ERROR(CheckShape());
  MVX_RETURN_IF_ERROR(MakeShared());
  // Each address space is forked from the first while that is still empty.
  FollowerTask* first = nullptr;
  for (const snapshot::Space& space : state_.spaces()) {
    const snapshot::Thread& saved = space.processes(0).threads(0);
    MVX_ASSIGN_OR_RETURN(FollowerTask * thread, first == nullptr ? start(ThreadId{saved.id()})
                                                                 : AddChild(*first, 0, saved));
    spaces_.push_back({{thread}});
    if (first != nullptr) continue;
    first = thread;
    ExecuteStub(*first, AwaitStubCall(*first));
  }
  std::vector<SegmentState*> segments;
  for (int i = 0; i < state_.spaces_size(); ++i) {
    MVX_RETURN_IF_ERROR(BuildSpace(state_.spaces(i), spaces_[i]));
    segments.push_back(&spaces_[i][0][0]->space_state().segments);
  }
  return parts_.owner.shared_memory().Restore(segments, {objects_, groups_}, state_);
}

absl::Status Rebuild::BuildSpace(const snapshot::Space& saved, Processes& processes) {
  Monitor& variant = parts_.monitor;
  FollowerTask& first = *processes[0][0];
  Tracee& tracee = first.tracee();
  const std::shared_ptr<TurnGroup>& group = groups_[saved.turn_group()];
  MVX_ASSIGN_OR_RETURN(const std::shared_ptr<AddressSpace> space,
                       AddressSpace::Create(variant.NewMap(), variant.zone(), group->id, group));
  MVX_RETURN_IF_ERROR(space->InstallAfterExec(tracee, variant.agent_file(), variant.bell().fd()));
  MVX_RETURN_IF_ERROR(space->JoinTurn(group, &tracee));
  if (saved.faults_on_cpuid() && tracee.Run({SYS_arch_prctl, {ARCH_SET_CPUID, 0}}) != 0)
    return absl::FailedPreconditionError("cannot make cpuid fault");
  MVX_RETURN_IF_ERROR(Populate(saved, space, processes));

  MVX_ASSIGN_OR_RETURN(FdInjector injector,
                       FdInjector::Open(tracee, tracee.tid(), variant.zone().injection_page()));
  for (const snapshot::Mapping& mapping : saved.mappings())
    MVX_RETURN_IF_ERROR(Map(first, injector, mapping));
  injector.Close(tracee);
  return absl::OkStatus();
}

absl::Status Rebuild::Populate(const snapshot::Space& saved,
                               const std::shared_ptr<AddressSpace>& space, Processes& processes) {
  FollowerTask& first = *processes[0][0];
  const std::shared_ptr<FollowerSpace> state = RestoreKnowledge(saved, space->code());
  // A thread's slot has to be where its agent knows it. They are leased in rising order.
  std::vector<AddressSpace::Lease> leases;
  const auto recall = [&](FollowerTask& task, Task& sibling,
                          const snapshot::Thread& thread) -> absl::Status {
    while (leases.size() <= thread.slot_index()) {
      MVX_ASSIGN_OR_RETURN(leases.emplace_back(), AddressSpace::LeaseSlot(space, first.tracee()));
    }
    task.set_space_state(state);
    task.Recall(MementoOf(thread), sibling, {space, leases[thread.slot_index()]});
    return absl::OkStatus();
  };
  for (int index = 0; index < saved.processes_size(); ++index) {
    const snapshot::Process& process = saved.processes(index);
    if (index != 0) {
      FollowerTask& parent = *processes[process.sibling()][0];
      MVX_ASSIGN_OR_RETURN(FollowerTask * child,
                           AddChild(parent, CLONE_VM | (process.has_sibling() ? CLONE_SIGHAND : 0),
                                    process.threads(0)));
      if (process.has_sibling()) child->process().actions = parent.process().actions;
      processes.push_back({child});
    }
    FollowerTask& main = *processes[index][0];
    MVX_RETURN_IF_ERROR(recall(main, main, process.threads(0)));
    for (int i = 1; i < process.threads_size(); ++i) {
      MVX_ASSIGN_OR_RETURN(
          processes[index].emplace_back(),
          AddChild(main, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND, process.threads(i)));
      MVX_RETURN_IF_ERROR(recall(*processes[index].back(), main, process.threads(i)));
    }
  }
  return absl::OkStatus();
}

absl::Status Rebuild::Map(FollowerTask& thread, FdInjector& injector,
                          const snapshot::Mapping& mapping) {
  const Range range = {mapping.start(), mapping.end()};
  const Range own = CopiedPartOf(parts_.monitor.zone());
  const bool is_own = own.Contains(range.start) && range.end <= own.end;
  if (range.start >= range.end || (range.Overlaps(parts_.monitor.layout().reserved()) && !is_own) ||
      (mapping.has_object() ? mapping.object() >= objects_.size() : mapping.shared()) ||
      (mapping.has_file() && !mapping.file().has_sha256())) {
    return Damaged("mapping");
  }
  // The flags are those that the source has used, so that the kernel joins the same neighbours.
  uint64_t flags = (mapping.shared() ? MAP_SHARED : MAP_PRIVATE) | MAP_NORESERVE |
                   (mapping.grows_down() ? MAP_GROWSDOWN : 0);
  uint64_t descriptor = 0;
  if (mapping.has_file() || mapping.has_object()) {
    std::shared_ptr<const MappedFile> file;
    if (mapping.has_file()) {
      MVX_ASSIGN_OR_RETURN(file, parts_.owner.fetcher().Fetch(mapping.file()));
    }
    const int fd = file != nullptr ? file->fd.get() : objects_[mapping.object()].get();
    MVX_ASSIGN_OR_RETURN(const std::vector<uint64_t> injected,
                         injector.Inject(thread.tracee(), {fd}));
    descriptor = injected.front();
  } else {
    flags |= MAP_ANONYMOUS;
  }
  MVX_RETURN_IF_ERROR(
      MapFixed(thread.tracee(), range, mapping.protection(), flags, descriptor, mapping.offset()));
  if (mapping.has_file()) thread.space().map().SetFile(range, mapping.file().sha256());
  if (mapping.dont_fork())
    Repeat(thread, {SYS_madvise, {range.start, range.size(), MADV_DONTFORK}});
  if (mapping.wipe_on_fork())
    Repeat(thread, {SYS_madvise, {range.start, range.size(), MADV_WIPEONFORK}});
  thread.space_state().has_fork_advice |= mapping.dont_fork() || mapping.wipe_on_fork();
  return absl::OkStatus();
}

absl::Status Rebuild::Fill(const snapshot::Content& content) {
  // The source counts pages before it reads them, and the kernel may swap some in between.
  constexpr uint64_t kSlack = uint64_t{16} << 20;
  const std::string& bytes = content.bytes();
  const Range range = Span(content.offset(), bytes.size());
  filled_ += PageUp(bytes.size());
  if (filled_ > state_.content_size() + kSlack) return Damaged("size");
  if (content.has_object() && content.object() < objects_.size() &&
      range.end <= PageUp(state_.objects(static_cast<int>(content.object())).size())) {
    const ssize_t size = pwrite(objects_[content.object()].get(), bytes.data(), bytes.size(),
                                static_cast<off_t>(range.start));
    return size == std::ssize(bytes) ? absl::OkStatus() : ErrnoError("cannot fill shared memory");
  }
  if (!content.has_space() || content.space() >= spaces_.size()) return Damaged("page");
  FollowerTask& thread = *spaces_[content.space()][0][0];
  // The first way is quicker, and the second ignores the memory's protection.
  if (WriteProcessMemory(thread.tracee().tid(), range.start, bytes.data(), bytes.size()) ==
          bytes.size() ||
      thread.space().Poke(range.start, bytes)) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      "cannot fill the variant's memory.\nLook for a lack of memory on that host.");
}

absl::Status Rebuild::Finish() {
  std::vector<std::pair<FollowerTask*, Position>> ready;
  for (int space = 0; space < state_.spaces_size(); ++space) {
    for (int index = 0; index < state_.spaces(space).processes_size(); ++index) {
      const snapshot::Process& process = state_.spaces(space).processes(index);
      const std::vector<FollowerTask*>& threads = spaces_[space][index];
      MVX_RETURN_IF_ERROR(RestoreProcess(*threads[0], process));
      for (int i = 0; i < process.threads_size(); ++i) {
        MVX_ASSIGN_OR_RETURN(const Position position,
                             RestoreThread(*threads[i], process.threads(i)));
        ready.emplace_back(threads[i], position);
      }
    }
  }
  for (const auto& [thread, position] : ready) thread->BeginCopy(position);
  return absl::OkStatus();
}

}  // namespace mvx
