// Some bytes of a call count only if others have certain values, and programs leave residue in them
// otherwise. An entry has them all the same, since its form is that of the first release and the
// agent compares it byte for byte. A follower's monitor looks again here before it objects.

#ifndef MVX_KERNEL_MARSHAL_UNREAD_H_
#define MVX_KERNEL_MARSHAL_UNREAD_H_

#include <string_view>

namespace mvx {

// Whether two entries are equal in all that the kernel reads.
bool EntriesAgree(std::string_view one, std::string_view other);

}  // namespace mvx

#endif  // MVX_KERNEL_MARSHAL_UNREAD_H_
