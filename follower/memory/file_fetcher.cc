#include "follower/memory/file_fetcher.h"

#include "absl/strings/str_cat.h"
#include "base/fiber/fiber.h"
#include "base/status.h"

namespace mvx {

absl::StatusOr<std::shared_ptr<const MappedFile>> FileFetcher::Fetch(const wire::File& file) {
  if (file.has_content()) {
    MVX_ASSIGN_OR_RETURN(UniqueFd copy, ReadOnlyMemoryFile(file.name(), file.content()));
    return std::make_shared<const MappedFile>(MappedFile{file.name(), "", std::move(copy)});
  }
  for (;;) {
    if (std::shared_ptr<const MappedFile> known = files_.ByHash(file.sha256())) return known;
    if (!Awaits(file.sha256())) {
      if (UniqueFd cached = cache_.Open(file.sha256()); cached.valid()) {
        return files_.Add(file.name(), file.sha256(), std::move(cached));
      }
      requested_[file.sha256()] = file.name();
      request_(file.sha256());
    }
    Fiber::Until([&] { return !Awaits(file.sha256()); });
  }
}

absl::Status FileFetcher::Store(const wire::FileContent& file) {
  const std::string name = requested_.extract(file.sha256()).mapped();
  absl::StatusOr<UniqueFd> stored = cache_.Insert(file.sha256(), file.content());
  if (absl::IsDataLoss(stored.status())) {
    return absl::DataLossError(absl::StrCat(
        name, " changed on the leader while the program had it mapped.\nStart the program again."));
  }
  if (!stored.ok())
    return absl::InternalError(absl::StrCat("cannot keep ", name, ": ", stored.status().message()));
  files_.Add(name, file.sha256(), *std::move(stored));
  return absl::OkStatus();
}

}  // namespace mvx
