#include "leader/outputs/room_watcher.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <system_error>

#include "base/process/blocked_signals.h"

namespace mvx {

RoomWatcher::~RoomWatcher() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

bool RoomWatcher::Watch(int fd) {
  epoll_event event = {EPOLLOUT | EPOLLONESHOT, {.fd = fd}};
  return Start() && (epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event) == 0 ||
                     epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0);
}

void RoomWatcher::Forget(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

bool RoomWatcher::Start() {
  if (thread_.joinable()) return true;
  epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
  stop_.Reset(eventfd(0, EFD_CLOEXEC));
  epoll_event stop = {EPOLLIN, {.fd = stop_.get()}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, stop_.get(), &stop) != 0) return false;
  const BlockedSignals blocked;
  try {
    thread_ = std::thread([this] {
      for (std::array<epoll_event, 64> events;;) {
        const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
        for (int i = 0; i < count; ++i) {
          if (events[i].data.fd == stop_.get()) return;
          writable_.Post(events[i].data.fd);
        }
      }
    });
  } catch (const std::system_error&) {
    return false;
  }
  return true;
}

}  // namespace mvx
