// The vector and mask registers in a thread's extended state, as ptrace gives it.

#ifndef MVX_SHM_VECTOR_REGISTERS_H_
#define MVX_SHM_VECTOR_REGISTERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace mvx {

class VectorRegisters {
 public:
  using Vector = std::array<uint8_t, 64>;

  explicit VectorRegisters(std::string state) : state_(std::move(state)) {}

  const std::string& state() const { return state_; }

  // Parts that this processor lacks read as zeros, and cannot be set.
  Vector Get(int number) const;
  void Set(int number, const Vector& value);
  uint64_t GetMask(int number) const;
  void SetMask(int number, uint64_t value);

 private:
  // Some bytes of one register, within one component of the state.
  struct Part {
    int component = 0;
    size_t in_component = 0;
    size_t in_register = 0;
    size_t size = 0;
  };

  template <typename Visit>
  static void ForParts(int number, Visit visit);
  void Read(const Part& part, uint8_t* value) const;
  void Write(const Part& part, const uint8_t* value);

  std::string state_;
};

}  // namespace mvx

#endif  // MVX_SHM_VECTOR_REGISTERS_H_
