#include "monitor/partial/text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace mvx {

namespace {

std::string DescribeLeave(const wire::GateLeave& leave) {
  if (leave.place() == wire::GateLeave::CALL) return "makes that call outside the gate";
  if (leave.place() != wire::GateLeave::TRAP)
    return absl::StrFormat("pauses the gate at %#x", leave.instruction());
  return absl::StrCat(absl::StrFormat("leaves the gate at %#x", leave.instruction()),
                      leave.has_result() ? absl::StrFormat(", returning %#x", leave.result()) : "");
}

}  // namespace

std::string DescribePartial(const wire::PartialEvent& event) {
  switch (event.kind_case()) {
    case wire::PartialEvent::kBirth:
      return absl::StrCat("creates the replica [", event.birth(), "]");
    case wire::PartialEvent::kMigration:
      return event.migration().pages().empty()
                 ? "migrates mappings"
                 : absl::StrCat("migrates ", event.migration().pages_size(), " pages");
    case wire::PartialEvent::kEnter:
      return absl::StrFormat("%s a gate at %#x", event.enter().resumes() ? "resumes" : "enters",
                             event.enter().instruction());
    case wire::PartialEvent::kPass:
      return absl::StrFormat("stays in the gate at %#x", event.pass().instruction());
    case wire::PartialEvent::kLeave:
      return DescribeLeave(event.leave());
    case wire::PartialEvent::KIND_NOT_SET:
      break;
  }
  return "(unknown)";
}

}  // namespace mvx
