// Says what differs between two variants, and what that probably means.

#ifndef MVX_MONITOR_EXPLAIN_EXPLAIN_H_
#define MVX_MONITOR_EXPLAIN_EXPLAIN_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "kernel/layout.h"
#include "monitor/task/task.h"
#include "proto/report.pb.h"

namespace mvx {

inline constexpr char kGeneralHint[] =
    "Either a variant's memory is corrupted, or the program's behaviour depends on its addresses. "
    "To tell which, repeat the input under --diversity none: a false alarm then goes away.";

// What helps to interpret the differing values.
struct Clues {
  // The follower's.
  Layout layout;
  // Names a leader's address, or returns nothing.
  std::function<std::string(uint64_t)> describe;
  // The stack canary and pointer guard of one of the two variants, or zeros.
  std::array<uint64_t, 2> guards = {};
};

// Takes the guards from a stopped thread.
std::array<uint64_t, 2> ReadGuards(Task& task);

// Such as "SIGSEGV".
std::string SignalName(int signal);
std::string DescribeFault(int signal, uint64_t address, uint64_t instruction);

// Fills in the offset of the first difference, the bytes around it and the hint.
void ExplainData(std::string_view leaders, std::string_view followers, const Clues& clues,
                 wire::Divergence& divergence);

// Fills in the kind, both calls and all the above, from two entry records that are not equal.
// Returns the index of the differing blob if the records hold too little of it to explain.
std::optional<size_t> ExplainEntries(std::string_view leaders, std::string_view followers,
                                     const Clues& clues, wire::Divergence& divergence);

// Says how two accesses to external shared memory differ. `leaders` is whatever record the leader
// has next, and `followers` an access with all its data.
void ExplainAccesses(std::string_view leaders, std::string_view followers, const Clues& clues,
                     bool pointers, wire::Divergence& divergence);

}  // namespace mvx

#endif  // MVX_MONITOR_EXPLAIN_EXPLAIN_H_
