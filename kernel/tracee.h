#ifndef MVX_KERNEL_TRACEE_H_
#define MVX_KERNEL_TRACEE_H_

#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/clock.h"
#include "base/fiber/fiber.h"
#include "kernel/escort.h"
#include "kernel/syscalls/table.h"

namespace mvx {

inline constexpr uint64_t kSyscallInstructionSize = 2;
// In eflags. The program may be stepping itself.
inline constexpr uint64_t kTrapFlag = 0x100;

enum class Stop : uint8_t {
  kSyscall,
  kForeignSyscall,  // Through the 32-bit interface.
  kSyscallExit,
  kSignal,
  kInterrupt,
  kSpawn,
  kExec,
};

// Is told of each call that Tracee::Run makes. A thread that is killed in a call never finishes it.
class CallObserver {
 public:
  virtual ~CallObserver() = default;
  virtual void BeforeCall(const Call& call) = 0;
  virtual void AfterCall(pid_t tid, const Call& call, int64_t result) = 0;
};

// One traced thread, driven by one fiber.
//
// `regs` is the context in which the program will go on. The monitor may make any calls in the
// stopped thread without disturbing it. A call of the program's that stopped in the monitor does
// not run unless the monitor makes it.
//
// A thread can be killed at any time. An operation that finds it so does not return: the fiber
// waits to be destroyed, when the death is reported.
class Tracee {
 public:
  // Traces a child, which dies with this process.
  static absl::Status Seize(pid_t pid);

  explicit Tracee(pid_t tid) : tid_(tid) {}
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;
  ~Tracee();

  pid_t tid() const { return tid_; }
  // A thread that calls exec takes over its process's id.
  void set_tid(pid_t tid) { tid_ = tid; }
  // The address of a `syscall` instruction that stops in the monitor.
  void set_gadget(uint64_t address) { gadget_ = address; }
  uint64_t gadget() const { return gadget_; }
  void set_observer(CallObserver* observer) { observer_ = observer; }
  // The thread will stop often, until this is called with null. A child would inherit the affinity.
  void SetEscort(Escort* escort);
  Escort* escort() const { return escort_; }
  // Handles signals that arrive while the monitor makes calls. Returns the one to pass on, or 0.
  void set_signal_handler(std::function<int(const siginfo_t&)> handler) {
    on_signal_ = std::move(handler);
  }

  // Asked when job control stops the thread. If it says no, the thread stops with kInterrupt
  // instead, can run on, and owes the stop.
  void set_stop_guard(std::function<bool()> may_stop) { may_stop_ = std::move(may_stop); }
  bool owes_stop() const { return owes_stop_; }
  // Stays stopped for as long as the thread's process is.
  void PayStop();

  // What to do with the signal that the thread has stopped with.
  int HandleSignal() { return on_signal_(SignalInfo()); }

  // Whether the thread is running the program, and how often it has stopped.
  bool runs_program() const { return runs_program_ && !status_; }
  uint64_t stops() const { return stops_; }

  // For the event loop: a stop that waitpid reported.
  void Report(int status);
  // For the event loop: makes a running thread stop with kInterrupt. On a stopped thread it
  // interrupts the next call instead.
  void Interrupt() const;

  // For the event loop: the program's context at this moment. A thread that runs the program is
  // interrupted for that, and waited for until `deadline`. Its fiber gets the stop as usual.
  user_regs_struct PresentRegisters(Clock::time_point deadline) const;

  // Waits for the first stop of a new thread.
  void AwaitBirth();
  // Runs the program, from `regs`, until it stops.
  Stop Resume(int signal = 0) { return RunProgram(PTRACE_CONT, signal); }
  Stop Step(int signal = 0) { return RunProgram(PTRACE_SINGLESTEP, signal); }
  // Waits for a stop of a thread that is running already.
  Stop Await() { return Record(Wait(PTRACE_CONT)); }
  // The program's call, after kSyscall or kForeignSyscall.
  const Call& call() const { return call_; }
  // Whether the last stop was for a call that the filter has turned into a SIGSYS.
  bool was_trapped() const { return was_trapped_; }

  // Brings the thread to where it can make a call. Pending signals arrive on the way.
  void Settle();
  // The same, even if it is there already.
  void TakeSignals() {
    entered_at_.reset();
    Settle();
  }
  // Makes a call in the thread and returns the result.
  int64_t Run(const Call& call);
  // The same in pieces, for calls that stop on the way, with kSpawn or kExec.
  Stop Start(const Call& call);
  Stop Continue();
  int64_t Result();
  // Makes the thread's present registers the context, after a call that replaces them all.
  void AdoptRegisters();

  uint64_t EventMessage();
  siginfo_t SignalInfo();
  void SetSignalInfo(const siginfo_t& info);
  uint64_t SignalMask();
  void SetSignalMask(uint64_t mask);
  // Shows `visit` the first few pending signals of the thread and of its process.
  void PeekSignals(const std::function<void(const siginfo_t&)>& visit);
  std::string ExtendedRegisters();
  void SetExtendedRegisters(std::string state);

  // These obey the memory's protection. Read returns how many bytes it got.
  size_t Read(uint64_t address, void* to, size_t size);
  bool Write(uint64_t address, const void* from, size_t size);
  template <typename T>
  std::optional<T> Read(uint64_t address) {
    T value;
    return Read(address, &value, sizeof value) == sizeof value ? std::optional(value)
                                                               : std::nullopt;
  }
  template <typename T>
  bool Write(uint64_t address, const T& value) {
    return Write(address, &value, sizeof value);
  }

  // From now on this thread and its children report PTRACE_EVENT_EXIT as they die, and wait for
  // LetDie.
  void StopBeforeDeath();
  static void LetDie(pid_t tid);

  // Returns only if the thread has not been killed. For telling a failure from a death.
  void CheckAlive();

  user_regs_struct regs = {};

 private:
  int64_t Request(__ptrace_request request, uint64_t address, const void* data);
  int AwaitStatus();
  Stop Wait(__ptrace_request how);
  Stop Go(__ptrace_request how, int signal);
  Stop RunProgram(__ptrace_request how, int signal);
  bool HasPendingTrap();
  Stop Record(Stop stop);
  user_regs_struct RegistersFor(const Call& call) const;
  void RunToGadget();
  bool MayReturnToGadget(const Call& call) const;
  int64_t RunAndReturnToGadget(const Call& call);

  pid_t tid_;
  uint64_t gadget_ = 0;
  Call call_;
  // Where the thread is stopped at the entry of a call, which can be replaced by any other.
  std::optional<uint64_t> entered_at_;
  std::optional<int> status_;
  Fiber* waiter_ = nullptr;
  CallObserver* observer_ = nullptr;
  Escort* escort_ = nullptr;
  std::function<int(const siginfo_t&)> on_signal_;
  std::function<bool()> may_stop_ = [] { return true; };
  bool owes_stop_ = false;
  bool was_trapped_ = false;
  bool runs_program_ = false;
  uint64_t stops_ = 0;
};

// Copies from and to a process whether or not it is stopped. Both return the number of bytes.
size_t ReadProcessMemory(pid_t pid, uint64_t address, void* to, size_t size);
size_t WriteProcessMemory(pid_t pid, uint64_t address, const void* from, size_t size);

}  // namespace mvx

#endif  // MVX_KERNEL_TRACEE_H_
