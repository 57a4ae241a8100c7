// The kinds of file whose outputs can be held. Each has a source file of its name.

#ifndef MVX_LEADER_OUTPUTS_KINDS_KINDS_H_
#define MVX_LEADER_OUTPUTS_KINDS_KINDS_H_

#include <sys/types.h>

#include <memory>

#include "leader/outputs/kinds/stream_file.h"

namespace mvx {

std::unique_ptr<File> MakeTcpFile(FoundFile found);
std::unique_ptr<File> MakeUdpFile(FoundFile found);
std::unique_ptr<File> MakeUnixFile(FoundFile found, int type);
std::unique_ptr<File> MakePipeFile(FoundFile found);
// `device` is the number of the file, which may stand for another terminal.
std::unique_ptr<File> MakeTerminalFile(FoundFile found, dev_t device);
// A regular file that the program got from its caller.
std::unique_ptr<File> MakeInheritedFile(FoundFile found);

}  // namespace mvx

#endif  // MVX_LEADER_OUTPUTS_KINDS_KINDS_H_
