// Keeps the followers' replica of one address space, and brings it up to date as a gate is entered.
//
// Nothing is sent in between. The leader only notes which mappings have changed, and the kernel
// which pages. All of it runs with the turn.

#ifndef MVX_LEADER_PARTIAL_MIGRATOR_H_
#define MVX_LEADER_PARTIAL_MIGRATOR_H_

#include <sys/mman.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernel/dirty_pages.h"
#include "kernel/proc.h"
#include "kernel/range_map.h"
#include "kernel/signals.h"
#include "leader/partial/space.h"
#include "proto/wire.pb.h"

namespace mvx {

class Migrator {
 public:
  // Memory that others can change, or that is costly to copy.
  struct Foreign {
    int protection = 0;
    // The memory is not migrated until a gate touches it, and so is inaccessible during gates.
    bool concealed = false;
    // Processes outside the run may see what is written to it, so gates only read it.
    bool external = false;

    int in_gates() const {
      return concealed ? PROT_NONE : external ? protection & ~PROT_WRITE : protection;
    }
  };

  // `stream` is that of a replica that followers have made unasked, or else kRun.
  Migrator(const PartialParts& parts, PartialSpace& space, ThreadId stream);
  ~Migrator();
  Migrator(const Migrator&) = delete;
  Migrator& operator=(const Migrator&) = delete;

  ThreadId stream() const { return stream_; }
  const RangeMap<Foreign>& foreign() const { return foreign_; }

  // What has happened on the leader. `mirrored` says that the replica has done the same.
  void OnReplaced(Range range, bool mirrored);
  void OnProtected(Range range);
  void OnSegmentsChanged();
  void OnPoked(Range range);
  void OnDeclared(Range target);
  // From now on, the concealed memory in `range` is migrated.
  void Reveal(Range range);

  // An entry has these steps, in this order. Other threads must not run after the first.
  void SendMappings(LeaderTask& task);
  void SendPages(LeaderTask& task);
  // `stack` is the thread's stack_t.
  void AddSignalState(LeaderTask& task, const std::string& stack, wire::GateEnter& enter);
  void Restrict(LeaderTask& task) const;

  void AfterGate(LeaderTask& task, const std::string& stack);

 private:
  // What the replica has in some range.
  struct Piece {
    static constexpr int kUnknown = -1;

    int protection = kUnknown;
    // The replica has the same mapping as the leader.
    bool mapped = false;
    // It has the same contents too, but for the pages that are reported dirty.
    bool filled = false;
    bool watched = false;
    bool concealed = false;

    bool operator==(const Piece&) const = default;
  };

  void Send(wire::Event event);
  void StartTracking(LeaderTask& task);
  void CompareMappings(LeaderTask& task);
  std::optional<Foreign> Classify(const MapsEntry& entry) const;
  Piece Update(LeaderTask& task, const MapsEntry& entry, Range range, Piece piece, bool concealed,
               wire::Migration& changes);

  const PartialParts parts_;
  PartialSpace& space_;
  const ThreadId stream_;
  std::optional<DirtyPages> dirty_;

  RangeMap<Piece> pieces_;
  RangeMap<Foreign> foreign_;
  RangeMap<bool> revealed_;
  Range stack_;
  bool mappings_changed_ = true;

  // Pages to send besides the dirty ones.
  std::vector<uint64_t> due_;
  // The pages that were sent with an address untranslated, and the targets declared since.
  std::set<uint64_t> untranslated_;
  std::vector<Range> declared_;

  // The signal state that the replica has.
  SignalActions actions_;
  std::string signal_stack_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_MIGRATOR_H_
