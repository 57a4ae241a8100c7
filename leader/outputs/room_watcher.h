#ifndef MVX_LEADER_OUTPUTS_ROOM_WATCHER_H_
#define MVX_LEADER_OUTPUTS_ROOM_WATCHER_H_

#include <thread>
#include <vector>

#include "base/unique_fd.h"
#include "monitor/bell.h"

namespace mvx {

// Rings the bell when a full file takes bytes again. That needs a thread, since the monitor's own
// sleeps on its bell. It starts with the first file.
class RoomWatcher {
 public:
  explicit RoomWatcher(Bell& bell) : writable_(bell) {}
  ~RoomWatcher();

  // Reports `fd` once. Returns false if the monitor is short of something that this takes.
  bool Watch(int fd);
  void Forget(int fd);
  std::vector<int> TakeWritable() { return writable_.Take(); }

 private:
  bool Start();

  Mailbox<int> writable_;
  UniqueFd epoll_;
  UniqueFd stop_;
  std::thread thread_;
};

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_ROOM_WATCHER_H_
