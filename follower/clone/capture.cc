#include "follower/clone/capture.h"

#include <sys/syscall.h>

#include <map>
#include <vector>

#include "agents/embedded.h"
#include "base/status.h"
#include "follower/clone/threads.h"
#include "follower/task/shared_memory.h"

namespace mvx {

namespace {

using Threads = std::vector<FollowerTask*>;

// Splits `threads` by what `key` gives, in the order of their first members.
template <typename Key>
std::vector<Threads> GroupBy(const Threads& threads, Key key) {
  std::vector<Threads> groups;
  std::map<const void*, size_t> indices;
  for (FollowerTask* thread : threads) {
    const auto [entry, is_new] = indices.try_emplace(key(*thread), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(thread);
  }
  return groups;
}

void SaveKnowledge(FollowerTask& thread, snapshot::Space& saved) {
  const AddressSpace::Code& code = thread.space().code();
  saved.mutable_redirects()->insert(code.redirects.begin(), code.redirects.end());
  saved.mutable_replaced()->insert(code.replaced.begin(), code.replaced.end());
  saved.set_section_wrapper(code.section_wrapper);
  saved.set_auxiliary_vector(code.auxiliary_vector);
  saved.set_alias(code.alias);
  saved.set_faults_on_cpuid(code.faults.cpuid);
  saved.set_allows_counter(!code.faults.counter);
  const FollowerSpace& state = thread.space_state();
  saved.set_heap_end(state.heap_end);
  saved.mutable_cookies()->insert(state.cookies.begin(), state.cookies.end());
}

absl::Status SaveProcesses(const Threads& space, snapshot::Space& saved) {
  std::map<const SignalActions*, int> first_with;
  for (const Threads& threads : GroupBy(space, [](Task& thread) { return &thread.process(); })) {
    const auto [first, is_new] =
        first_with.try_emplace(threads[0]->process().actions.get(), saved.processes_size());
    snapshot::Process& process = *saved.add_processes();
    SaveProcess(*threads[0], process);
    if (!is_new) process.set_sibling(first->second);
    for (FollowerTask* thread : threads)
      MVX_RETURN_IF_ERROR(SaveThread(*thread, *process.add_threads()));
  }
  return absl::OkStatus();
}

absl::Status SaveAll(const CloneParts& parts, const Threads& threads, MemoryImage& memory,
                     snapshot::State& state) {
  std::vector<std::shared_ptr<TurnGroup>> groups;
  const SnapshotNames names = {
      [&](int fd) { return memory.AddSharedFile(fd); },
      [&](const std::shared_ptr<TurnGroup>& group) {
        const auto index = static_cast<uint32_t>(std::ranges::find(groups, group) - groups.begin());
        if (index == groups.size()) groups.push_back(group);
        return index;
      }};
  const std::vector<Threads> spaces =
      GroupBy(threads, [](Task& thread) { return &thread.space(); });
  std::vector<SegmentState*> segments;
  for (const Threads& space : spaces) {
    snapshot::Space& saved = *state.add_spaces();
    saved.set_turn_group(names.turn_group(space[0]->space().turn()));
    segments.push_back(&space[0]->space_state().segments);
    SaveKnowledge(*space[0], saved);
    MVX_RETURN_IF_ERROR(SaveProcesses(space, saved));
  }
  MVX_RETURN_IF_ERROR(parts.owner.shared_memory().Save(segments, names, state));
  for (const std::shared_ptr<TurnGroup>& group : groups) {
    snapshot::TurnGroup& saved = *state.add_turn_groups();
    saved.set_id(group->id);
    MVX_ASSIGN_OR_RETURN(auto extents, ReadExtents(group->file.get(), Span(0, sizeof(TurnPage))));
    SaveExtents(std::move(extents), *saved.mutable_page());
  }
  for (const Threads& space : spaces) MVX_RETURN_IF_ERROR(memory.AddSpace(*space[0]));
  return absl::OkStatus();
}

}  // namespace

absl::Status Capture(const CloneParts& parts, MemoryImage& memory, snapshot::State& state) {
  // A thread that has verified its own exit has nothing left to do in the joiner.
  const auto is_doomed = [&](ThreadId id) {
    Task* task = parts.monitor.Find(id);
    return task != nullptr && AsFollowing(*task).state().doomed;
  };
  Threads threads;
  for (const auto& [id, task] : parts.monitor.tasks()) {
    if (!is_doomed(id)) threads.push_back(&AsFollowing(*task));
  }
  if (threads.empty()) return absl::UnavailableError("the program has ended");
  state.mutable_format()->Add(kSnapshotFormat.begin(), kSnapshotFormat.end());
  state.set_agent(std::string(AgentCode()));
  // The event loop goes on during the calls below, and feeds the agents more. They do not notice.
  parts.streams.Save(*state.mutable_streams(), is_doomed);
  const absl::Status saved = SaveAll(parts, threads, memory, state);
  for (FollowerTask* thread : threads) ReturnToStop(*thread, thread->position().phase);
  return saved;
}

}  // namespace mvx
