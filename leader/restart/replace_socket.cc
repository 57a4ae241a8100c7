#include "leader/restart/replace_socket.h"

#include <fcntl.h>
#include <netinet/in.h>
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
#include "leader/outputs/socket_facts.h"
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

// Empty if the socket has no such option.
std::string OptionBytes(int socket, int level, int name) {
  std::string value(256, '\0');
  auto size = static_cast<socklen_t>(value.size());
  return getsockopt(socket, level, name, value.data(), &size) == 0 ? value.substr(0, size) : "";
}

// That also takes back what a corrupted leader has set. Trying every number covers options that are
// newer than mvx, and the kernel refuses to set those that only report something.
void CopyOptions(int from, int to) {
  constexpr int kOptionNumbers = 128;
  for (const int level :
       std::initializer_list<int>{SOL_SOCKET, IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, IPPROTO_UDP}) {
    // Netfilter has the higher numbers of the IP levels.
    const int end = level == IPPROTO_IP ? 64 : level == IPPROTO_IPV6 ? 80 : kOptionNumbers;
    for (int name = 1; name < end; ++name) {
      // Reading that one counts in instructions, not bytes.
      if (level == SOL_SOCKET && name == SO_GET_FILTER) continue;
      std::string value = OptionBytes(from, level, name);
      if (value.empty() || value == OptionBytes(to, level, name)) continue;
      // The kernel doubles these.
      if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF))
        Store(value.data(), Load<int>(value.data()) / 2);
      setsockopt(to, level, name, value.data(), value.size());
    }
  }
}

}  // namespace

absl::Status ReplaceSocket(Task& task, int fd, UniqueFd present, int replacement) {
  // Filters, keys and multicast groups cannot be read, but they take up memory.
  if (MemoryOf(replacement)[SK_MEMINFO_OPTMEM] != MemoryOf(present.get())[SK_MEMINFO_OPTMEM])
    return absl::FailedPreconditionError("as it has a filter, a key or a multicast group");
  Tracee& tracee = task.tracee();
  const std::string name = ReadLink(DescriptorPath(tracee.tid(), fd));
  std::vector<Watch> watches;
  for (const int other : NumberedEntries(ProcPath(tracee.tid(), "fd"))) {
    const std::string link = ReadLink(DescriptorPath(tracee.tid(), other));
    if (other != fd && link == name)
      return absl::FailedPreconditionError("as it has duplicated the new one");
    if (link == "anon_inode:[eventpoll]") AddWatches(tracee.tid(), other, fd, watches);
  }
  fcntl(replacement, F_SETFL, fcntl(present.get(), F_GETFL));
  CopyOptions(present.get(), replacement);
  present.Reset();
  const auto number = static_cast<uint64_t>(fd);
  if (!ReplaceDescriptor(task, fd, replacement))
    return absl::ResourceExhaustedError("as it has no descriptor to spare");
  for (const Watch& watch : watches) {
    tracee.Write(task.SpareMemory(), watch.event);
    tracee.Run({SYS_epoll_ctl, {watch.epoll, EPOLL_CTL_ADD, number, task.SpareMemory()}});
  }
  return absl::OkStatus();
}

}  // namespace mvx
