#include "kernel/syscalls/manual.h"

#include <array>
#include <cstddef>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "kernel/syscalls/row.h"
#include "kernel/syscalls/table.h"

namespace mvx {
namespace {

// A call with more rows than this gets a section of its own.
constexpr size_t kMostInlineRows = 4;

constexpr char kIntroduction[] = R"(# System calls

<!-- Generated from kernel/syscalls. To update: ./bazelw run //kernel/syscalls:write_manual -->

mvx supports $0 x86-64 system calls and refuses $1 on purpose. A call or a command that is not on
this page fails in every variant with `ENOSYS` (`ENOTTY` for `ioctl`), and is named once on standard
error. So do all 32-bit and x32 calls.

Every call is compared under every policy. *Relaxed from* is the strictest `--policy` that lets the
leader run the call before followers have agreed; *never* means that it is in lockstep, but for
a new program's [loader](security.md#the-leaders-window) and a `prlimit64` that only reads.
*Run by* is *leader* where followers are only given the results, *every variant* where each needs
the effect on its own memory, threads or signals, and *monitor* where the call is emulated.

## Adding a call

One row in a `kernel/syscalls/*_rows.h` file drives the comparison, the copying of results, the
seccomp filter, the text form of the call and this page. `row.h` defines the words.

```cpp
Syscall(SYS_readlink, "readlink")
    .Args(String(), Out().Count(2).UpToResult(), Int())
    .RelaxedFrom(Level::kNonsocketRo),
```

1. Describe what the kernel reads and writes, which may differ from libc's prototype. Leave out
   padding and ignored arguments: they hold residue that differs between variants.
2. If a monitor or an agent has to keep track of what the call does, give the row an `Effect` or a
   `Trait`. Code outside the table tests those, not the call's number.
3. Make the call from a program in `tests/guests/`.
4. Run `./bazelw run //kernel/syscalls:write_manual`, then `./bazelw test //kernel/syscalls/...`.
)";

const char* LevelName(Level level) {
  constexpr std::array kNames = {"`lockstep`",  "`base`",      "`nonsocket-ro`", "`nonsocket-rw`",
                                 "`socket-ro`", "`socket-rw`", "never"};
  static_assert(kNames.size() == static_cast<size_t>(Level::kNever) + 1);
  return kNames[static_cast<size_t>(level)];
}

std::string Levels(const Syscall& row) {
  if (row.level == row.socket_level) return LevelName(row.level);
  return absl::StrCat(LevelName(row.level), "; on sockets ", LevelName(row.socket_level));
}

const char* Runner(const Syscall& row) {
  if (row.handling == Handling::kLeader) return "leader";
  return row.handling >= Handling::kEmulated ? "monitor" : "every variant";
}

// How the page refers to a row, inside its call's own section or outside.
std::string Title(const Syscall& row, bool in_section) {
  const bool has_command = row.command[0] != 0;
  if (in_section) return has_command ? row.command : "all others";
  if (has_command) return absl::StrCat("`", row.name, "` (", row.command, ")");
  return absl::StrCat("`", row.name, RowsOf(row.number).size() > 1 ? "` (otherwise)" : "`");
}

// A table in which rows that differ only in their titles share a line.
class Listing {
 public:
  void Add(std::string title, Level order, std::string cells) {
    lines_[{order, std::move(cells)}].insert(std::move(title));
  }

  std::string Text(const char* heading, const char* columns) const {
    std::string text = absl::StrCat("\n## ", heading, "\n\n", columns, "\n|---|---|---|---|\n");
    for (const auto& [key, titles] : lines_) {
      absl::StrAppend(&text, "| ", absl::StrJoin(titles, ", "), " | ", key.second, " |\n");
    }
    return text;
  }

 private:
  std::map<std::pair<Level, std::string>, std::set<std::string>> lines_;
};

}  // namespace

std::string SyscallManual() {
  Listing calls;
  Listing refusals;
  std::map<std::string, Listing> sections;
  std::set<int> known;
  std::set<int> supported;
  for (const Syscall& row : AllRows()) {
    known.insert(row.number);
    if (!row.supported()) {
      refusals.Add(Title(row, /*in_section=*/false), Level::kNever,
                   absl::StrCat("`", strerrorname_np(row.error), "` | ", row.silent ? "no" : "once",
                                " | ", row.note));
      continue;
    }
    supported.insert(row.number);
    const bool in_section = RowsOf(row.number).size() > kMostInlineRows;
    (in_section ? sections[row.name] : calls)
        .Add(Title(row, in_section), row.level,
             absl::StrCat(Levels(row), " | ", Runner(row), " | ", row.note));
  }

  std::string page =
      absl::Substitute(kIntroduction, supported.size(), known.size() - supported.size());
  page += calls.Text("Supported", "| Calls | Relaxed from | Run by | Note |");
  page += refusals.Text("Refused", "| Calls | Error | Reported | Reason |");
  for (const auto& [name, commands] : sections) {
    page += commands.Text(absl::StrCat("`", name, "`").c_str(),
                          "| Commands | Relaxed from | Run by | Note |");
  }
  return page;
}

}  // namespace mvx
