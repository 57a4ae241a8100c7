#include "kernel/marshal/unread.h"

#include <linux/sched.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <optional>
#include <string>

#include "kernel/marshal/plan.h"
#include "kernel/marshal/text.h"
#include "kernel/signals.h"

namespace mvx {

namespace {

// An entry in which bytes can be set to zero.
class Eraser {
 public:
  explicit Eraser(std::string_view entry) : record_(entry), entry_(ParseEntry(record_)) {}

  std::string Erase() && {
    if (entry_ && entry_->row != nullptr) EraseUnread(entry_->call.number, entry_->call.args);
    return std::move(record_);
  }

 private:
  // Empty unless the entry has all of that argument's bytes.
  std::string_view Data(int arg) const {
    for (const Blob& blob : entry_->blobs) {
      if (blob.header.arg == arg && blob.header.encoding == BlobHeader::kWhole) return blob.stored;
    }
    return {};
  }
  template <typename T>
  std::optional<T> At(int arg, size_t offset) const {
    const std::string_view data = Data(arg);
    return offset + sizeof(T) <= data.size() ? std::optional(Load<T>(&data[offset])) : std::nullopt;
  }
  void EraseBytes(int arg, size_t offset, size_t size) { EraseBytes(Data(arg), offset, size); }
  void EraseBytes(std::string_view data, size_t offset, size_t size) {
    if (offset >= data.size()) return;
    std::fill_n(&record_[&data[offset] - record_.data()], std::min(size, data.size() - offset), 0);
  }
  void EraseArg(int arg) { Store<uint64_t>(&record_[sizeof(RecordHeader) + 8 * size_t(arg)], 0); }

  void EraseInPollArray() {
    for (size_t at = 0; at < Data(0).size(); at += sizeof(pollfd)) {
      if (At<int>(0, at).value_or(0) < 0) EraseBytes(0, at + offsetof(pollfd, events), 2);
    }
  }

  void EraseInOption(uint64_t level, uint64_t name) {
    if ((level == SOL_SOCKET && name == SO_BINDTODEVICE) ||
        (level == SOL_TCP && (name == TCP_CONGESTION || name == TCP_ULP))) {
      EraseBytes(3, Data(3).find('\0'), SIZE_MAX);
    }
    if (level == SOL_SOCKET && name == SO_LINGER && At<int>(3, 0) == 0) EraseBytes(3, 4, 4);
  }

  // A sender chooses its address with ipi_spec_dst.
  void EraseInControl(std::string_view data) {
    for (size_t at = 0; at + sizeof(cmsghdr) <= data.size();) {
      const auto header = Load<cmsghdr>(&data[at]);
      if (header.cmsg_len < sizeof header || header.cmsg_len > data.size() - at) return;
      if (header.cmsg_level == SOL_IP && header.cmsg_type == IP_PKTINFO &&
          header.cmsg_len == CMSG_LEN(sizeof(in_pktinfo))) {
        EraseBytes(data, at + sizeof header + offsetof(in_pktinfo, ipi_addr), sizeof(in_addr));
      }
      at += CMSG_ALIGN(header.cmsg_len);
    }
  }

  void EraseInSigevent() {
    if (At<int>(1, offsetof(sigevent, sigev_notify)) == SIGEV_NONE)
      EraseBytes(1, 0, offsetof(sigevent, sigev_notify));
  }

  void EraseUnread(uint64_t number, const uint64_t* args) {
    constexpr uint32_t kHasRestorer = 0x400'0000;
    switch (number) {
      case SYS_ppoll:
        if (args[3] == 0) EraseArg(4);
        return EraseInPollArray();
      case SYS_poll:
        return EraseInPollArray();
      case SYS_epoll_pwait:
      case SYS_epoll_pwait2:
        if (args[4] == 0) EraseArg(5);
        return;
      case SYS_sendmsg:
      case SYS_sendmmsg:
        for (const Blob& blob : entry_->blobs) {
          if (blob.header.form == Region::kControl) EraseInControl(blob.stored);
        }
        return;
      case SYS_setsockopt:
        return EraseInOption(args[1], args[2]);
      case SYS_sigaltstack:
        if (At<int>(0, offsetof(stack_t, ss_flags)).value_or(0) & SS_DISABLE) {
          EraseBytes(0, offsetof(stack_t, ss_sp), 8);
          EraseBytes(0, offsetof(stack_t, ss_size), 8);
        }
        return;
      case SYS_rt_sigaction:
        if (!(At<uint32_t>(1, offsetof(SignalAction, flags)).value_or(0) & kHasRestorer))
          EraseBytes(1, offsetof(SignalAction, restorer), 8);
        return;
      case SYS_timer_create:
      case SYS_mq_notify:
        return EraseInSigevent();
      case SYS_utimensat:
        for (const size_t at : {size_t{0}, sizeof(timespec)}) {
          const std::optional<int64_t> part = At<int64_t>(2, at + offsetof(timespec, tv_nsec));
          if (part == UTIME_NOW || part == UTIME_OMIT) EraseBytes(2, at, 8);
        }
        return;
      case SYS_mknod:
      case SYS_mknodat:
        if (const int mode = number == SYS_mknod ? 1 : 2;
            !S_ISCHR(args[mode]) && !S_ISBLK(args[mode]))
          EraseArg(mode + 1);
        return;
      case SYS_clone3:
        if (!(At<uint64_t>(0, 0).value_or(0) & CLONE_SETTLS))
          EraseBytes(0, offsetof(clone_args, tls), 8);
        return;
      default:
        return;
    }
  }

  std::string record_;
  const std::optional<ParsedEntry> entry_;
};

}  // namespace

bool EntriesAgree(std::string_view one, std::string_view other) {
  return one == other ||
         (one.size() == other.size() && Eraser(one).Erase() == Eraser(other).Erase());
}

}  // namespace mvx
