#ifndef MVX_OPS_PROTECT_UNIT_H_
#define MVX_OPS_PROTECT_UNIT_H_

#include <map>
#include <string>
#include <vector>

namespace mvx {

// What systemd says about a service.
class Unit {
 public:
  // Takes the output of `systemctl show` and of `systemctl cat`.
  Unit(const std::string& shown, const std::string& files);

  // The value that is in effect, or nothing if there is none.
  std::string Setting(const std::string& name) const;

  // The entries of a list in [Service] as they were written, with their quotes, variables and
  // specifiers, which `systemctl show` does not keep.
  std::vector<std::string> Written(const std::string& name) const;

 private:
  std::map<std::string, std::string> settings_;
  std::map<std::string, std::vector<std::string>> written_;
};

}  // namespace mvx

#endif  // MVX_OPS_PROTECT_UNIT_H_
