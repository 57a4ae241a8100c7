// Decides which words of one address space are translated for followers.
//
// Translating whatever looks like an address of the leader's would also translate an attacker's
// payload. So only these are: the targets in the profile, those that the program declares, and what
// the loader wrote, in the place where it wrote it.

#ifndef MVX_LEADER_PARTIAL_POINTERS_H_
#define MVX_LEADER_PARTIAL_POINTERS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernel/range_map.h"
#include "kernel/tracee.h"
#include "leader/partial/run.h"
#include "monitor/partial/words.h"
#include "monitor/task/task.h"

namespace mvx {

class Pointers {
 public:
  Pointers(PartialRun& run, const Layout& layout) : run_(&run), layout_(layout) {}

  // `bias` is what the module's own addresses have been moved by.
  void AddModule(const Module& module, uint64_t bias);
  // Forgets the modules that begin in `range`.
  void Unmap(Range range);

  // Notes what the loader has written. Nothing that the program has read is in memory yet.
  void NoteStart(Task& task);
  bool started() const { return at_start_ != nullptr; }

  // Makes a target of the address, or of the data object that holds it. Returns that, if it is new.
  std::optional<Range> Declare(uint64_t address);

  // Memory that a gate's call is filling. That is the gate's own input, and is never translated.
  RangeMap<bool>& input() { return input_; }

  uint64_t guard() const { return guard_; }
  void set_guard(uint64_t guard) { guard_ = guard; }

  // Puts `words`, which lie at `address`, into `out`. Those in `dead` are left over from finished
  // calls, and nothing is learned from them. Returns whether an address goes untranslated.
  bool Describe(uint64_t address, std::span<const uint64_t> words, Range dead, wire::Words& out);

  bool IsFunction(uint64_t address) const;
  // Adds the return addresses on the stack of a stopped thread, as far as they lie below `limit`.
  void AddReturns(Tracee& tracee, uint64_t limit, wire::GateEnter& enter) const;

 private:
  struct Loaded {
    const Module* module = nullptr;
    uint64_t bias = 0;
  };

  bool IsLoaders(uint64_t address, uint64_t value) const;
  WordKind Classify(uint64_t value, bool guarded, bool live);
  bool IsDeclared(uint64_t value) const { return declared_.Find(value) != nullptr; }

  PartialRun* run_;
  Layout layout_;
  RangeMap<Loaded> modules_;
  std::shared_ptr<const absl::flat_hash_map<uint64_t, uint64_t>> at_start_;
  RangeMap<bool> declared_;
  RangeMap<bool> input_;
  uint64_t guard_ = 0;
  // Values already found to be targets, which saves looking frequent ones up again.
  absl::flat_hash_set<uint64_t> known_targets_;
};

}  // namespace mvx

#endif  // MVX_LEADER_PARTIAL_POINTERS_H_
