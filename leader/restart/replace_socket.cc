#include "leader/restart/replace_socket.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "kernel/proc.h"
#include "monitor/memory/task_memory.h"

namespace mvx {

namespace {

struct Watch {
  uint64_t epoll = 0;
  epoll_event event = {};
};

// The kernel lists each as "tfd: 5 events: 19 data: 74253d ...".
void AddWatches(pid_t tid, int epoll, int fd, std::vector<Watch>& watches) {
  const std::string info = ReadFile(ProcPath(tid, absl::StrCat("fdinfo/", epoll))).value_or("");
  for (const absl::string_view line : absl::StrSplit(info, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    uint32_t events = 0;
    uint64_t data = 0;
    if (words.size() > 5 && words[0] == "tfd:" && words[1] == absl::StrCat(fd) &&
        absl::SimpleHexAtoi(words[3], &events) && absl::SimpleHexAtoi(words[5], &data))
      watches.push_back({static_cast<uint64_t>(epoll), {events, {.u64 = data}}});
  }
}

}  // namespace

bool ReplaceSocket(Task& task, int fd, UniqueFd present, int replacement) {
  Tracee& tracee = task.tracee();
  const std::string name = ReadLink(DescriptorPath(tracee.tid(), fd));
  std::vector<Watch> watches;
  for (const int other : NumberedEntries(ProcPath(tracee.tid(), "fd"))) {
    const std::string link = ReadLink(DescriptorPath(tracee.tid(), other));
    if (other != fd && link == name) return false;
    if (link == "anon_inode:[eventpoll]") AddWatches(tracee.tid(), other, fd, watches);
  }
  fcntl(replacement, F_SETFL, fcntl(present.get(), F_GETFL));
  present.Reset();
  const auto number = static_cast<uint64_t>(fd);
  const uint64_t flags = tracee.Run({SYS_fcntl, {number, F_GETFD}}) == FD_CLOEXEC ? O_CLOEXEC : 0;
  int64_t result = 0;
  WithInjectedFile(task, replacement, [&](uint64_t injected) {
    result = tracee.Run({SYS_dup3, {injected, number, flags}});
  });
  if (result != fd) return false;
  for (const Watch& watch : watches) {
    tracee.Write(task.SpareMemory(), watch.event);
    tracee.Run({SYS_epoll_ctl, {watch.epoll, EPOLL_CTL_ADD, number, task.SpareMemory()}});
  }
  return true;
}

}  // namespace mvx
