// The stack that exec gives a program: its arguments, environment and auxiliary vector.

#ifndef MVX_KERNEL_INITIAL_STACK_H_
#define MVX_KERNEL_INITIAL_STACK_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace mvx {

class InitialStack {
 public:
  // `bytes` run from the stack pointer to the end of the stack. Empty if they are malformed.
  static std::optional<InitialStack> Parse(std::string bytes);

  const std::string& bytes() const { return bytes_; }

  // With its closing entry.
  std::string auxiliary_vector() const {
    return bytes_.substr(8 * auxiliary_start_, 8 * (auxiliary_end_ + 2 - auxiliary_start_));
  }
  // An entry of the auxiliary vector; 0 if it is absent, in which case Set does nothing.
  uint64_t Get(uint64_t type) const;
  void Set(uint64_t type, uint64_t value);

  // Replaces every address among the arguments, the environment and the auxiliary vector.
  void Relocate(const std::function<uint64_t(uint64_t)>& translate);

 private:
  uint64_t Word(size_t index) const;
  void SetWord(size_t index, uint64_t value);

  std::string bytes_;
  // Indices of words.
  size_t auxiliary_start_ = 0;
  size_t auxiliary_end_ = 0;
};

}  // namespace mvx

#endif  // MVX_KERNEL_INITIAL_STACK_H_
