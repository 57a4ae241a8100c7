#include "monitor/explain/core_file.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text/units.h"

namespace mvx {

CoreFile::~CoreFile() {
  if (file_.valid()) unlink(draft_.c_str());
}

absl::Status CoreFile::Begin(uint64_t size) {
  constexpr uint64_t kMaxReserve = uint64_t{1} << 30;
  const std::string has = absl::StrCat("it has ", SizeText(size));
  if (size > kMaxSize)
    return absl::OutOfRangeError(absl::StrCat(has, ", and the limit is ", SizeText(kMaxSize)));
  file_.Reset(mkostemp(draft_.data(), O_CLOEXEC));
  if (!file_.valid()) return ErrnoError("cannot create it");
  missing_ = size;
  struct statvfs disk = {};
  if (fstatvfs(file_.get(), &disk) == 0 && disk.f_blocks != 0 &&
      size + std::min(disk.f_blocks * disk.f_frsize / 10, kMaxReserve) >
          disk.f_bavail * disk.f_frsize) {
    return absl::ResourceExhaustedError(has + ", which would leave too little room on that disk");
  }
  return absl::OkStatus();
}

absl::Status CoreFile::Take(const wire::CorePiece& piece) {
  constexpr size_t kMaxFailure = 500;
  if (!piece.failure().empty())
    return absl::UnavailableError(Escape(piece.failure().substr(0, kMaxFailure)));
  if (!file_.valid()) MVX_RETURN_IF_ERROR(Begin(piece.size()));
  if (piece.content().empty() || piece.content().size() > missing_)
    return absl::DataLossError("its pieces do not fit its size");
  MVX_RETURN_IF_ERROR(WriteAll(file_.get(), piece.content()));
  missing_ -= piece.content().size();
  if (missing_ == 0 && rename(draft_.c_str(), path_.c_str()) != 0)
    return ErrnoError("cannot name it");
  return absl::OkStatus();
}

}  // namespace mvx
