#ifndef MVX_MONITOR_EXPLAIN_SYMBOLS_H_
#define MVX_MONITOR_EXPLAIN_SYMBOLS_H_

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <string>
#include <vector>

struct Dwfl;

namespace mvx {

class Task;

// Names the addresses of one process, from the files that it has mapped. All text is escaped.
class Symbols {
 public:
  explicit Symbols(Task& task);
  ~Symbols();
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  // Such as "main+0x1c in redis-server"; empty if the address lies in no file.
  std::string Describe(uint64_t address) const;

  // The functions on the stack of the stopped thread, innermost first. Call it once.
  std::vector<std::string> Backtrace(const user_regs_struct& regs);

 private:
  pid_t tid_;
  Dwfl* modules_;
  // The name that the executable was started by, if it is not the file's, and an address in it.
  std::string alias_;
  uint64_t entry_ = 0;
};

}  // namespace mvx

#endif  // MVX_MONITOR_EXPLAIN_SYMBOLS_H_
