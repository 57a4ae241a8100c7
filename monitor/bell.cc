#include "monitor/bell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "agents/abi/turn.h"
#include "base/status.h"
#include "monitor/memory/shared_file.h"

namespace mvx {

namespace {

std::atomic<RunPage*> current_page = nullptr;
std::atomic<bool> child_news = true;
std::atomic<pid_t> last_child = 0;

void OnChild(int /*signal*/, siginfo_t* info, void* /*context*/) {
  // Channels use the signal too. Theirs go to the thread, and so never hide one from a child.
  if (info->si_code != SI_SIGIO && info->si_code != SI_TKILL) {
    last_child = info->si_pid;
    child_news = true;
  }
  Bell::RingFromHandler();
}

}  // namespace

void SharedFutex(std::atomic<uint32_t>& word, int operation, uint32_t value, uint32_t bits) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, bits);
}

absl::StatusOr<std::unique_ptr<Bell>> Bell::Create() {
  // Shared memory counts as a file, and `ulimit -f` must give a message and not kill the monitor.
  std::signal(SIGXFSZ, SIG_IGN);
  MVX_ASSIGN_OR_RETURN(UniqueFd file, CreateSharedFile("mvx-run"));
  MVX_ASSIGN_OR_RETURN(std::shared_ptr<RunPage> page, MapShared<RunPage>(file.get(), 0));
  std::unique_ptr<Bell> bell(new Bell);
  bell->file_ = std::move(file);
  bell->page_ = std::move(page);
  current_page = bell->page_.get();

  struct sigaction action = {};
  action.sa_sigaction = OnChild;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigaction(SIGCHLD, &action, nullptr);
  sigaddset(&action.sa_mask, SIGCHLD);
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
  return bell;
}

Bell::~Bell() { current_page = nullptr; }

void Bell::RingFromHandler() {
  if (RunPage* page = current_page.load()) page->bell.fetch_add(1);
}

void Bell::Ring() {
  page_->bell.fetch_add(1);
  if (waiting_.exchange(false)) SharedFutex(page_->bell, FUTEX_WAKE, 1, 0);
}

void Bell::Wait(uint32_t count, RunPage::MonitorState state, Clock::duration timeout) {
  page_->monitor_state = state;
  waiting_ = true;
  const int64_t nanoseconds = std::chrono::nanoseconds(timeout).count();
  if (nanoseconds > 0 && Count() == count) {
    const timespec limit = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    syscall(SYS_futex, &page_->bell, FUTEX_WAIT, count, &limit);
  }
  waiting_ = false;
  // Agents go on ringing until a monitor that said it dozes or sleeps has heard them.
  if (state == RunPage::kNapping) page_->monitor_state = RunPage::kAwake;
}

bool Bell::TakeChildNews() { return child_news.exchange(false); }

pid_t Bell::TakeLastChild() { return last_child.exchange(0); }

}  // namespace mvx
