#ifndef MVX_OPS_DOCTOR_FINDING_H_
#define MVX_OPS_DOCTOR_FINDING_H_

#include <cstdint>
#include <string>

namespace mvx {

// The result of one check.
struct Finding {
  enum class Grade : uint8_t {
    kOk,
    kNote,     // Something optional is absent.
    kWarning,  // Runs work, but worse than they could, or not for long.
    kFailure,
  };

  Grade grade = Grade::kOk;
  std::string subject;
  // Unless all is well, it goes on to give the remedy.
  std::string text;
};

}  // namespace mvx

#endif  // MVX_OPS_DOCTOR_FINDING_H_
