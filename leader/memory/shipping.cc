#include "leader/memory/shipping.h"

#include <sys/mman.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agents/embedded.h"
#include "agents/rewrite/address_seeds.h"
#include "agents/rewrite/code_fixes.h"
#include "base/files.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/status.h"
#include "leader/memory/snapshot_origin.h"

namespace mvx {

namespace {

constexpr size_t kMaxKnownFiles = 4096;
// The program stands still during the search for instructions.
constexpr uint64_t kMaxSearched = uint64_t{32} << 20;
// Reading this much takes no longer than starting a thread for it.
constexpr uint64_t kSmallPart = uint64_t{256} << 10;

// Timestamps are coarse: a file that has only just changed may change again without showing it.
bool HasSettled(const struct stat& status) { return time(nullptr) - status.st_ctime > 2; }

absl::StatusOr<Shipment> ShipPart(int file, const SnapshotOrigin& origin, Range part) {
  const std::string& name = origin.path;
  MVX_ASSIGN_OR_RETURN(std::string content,
                       ReadAt(file, static_cast<off_t>(part.start), part.size()));
  MVX_ASSIGN_OR_RETURN(UniqueFd copy, ReadOnlyMemoryFile(origin.Name(), content));
  Shipment shipment;
  shipment.file.set_name(Escape(name));
  shipment.file.set_content(std::move(content));
  shipment.snapshot = std::make_shared<const MappedFile>(MappedFile{name, "", std::move(copy)});
  return shipment;
}

absl::StatusOr<MappedFile> HashFile(UniqueFd file, const SnapshotOrigin& origin, uint64_t size,
                                    bool as_snapshot) {
  if (as_snapshot) {
    MVX_ASSIGN_OR_RETURN(const std::string content, ReadAt(file.get(), 0, size));
    MVX_ASSIGN_OR_RETURN(file, ReadOnlyMemoryFile(origin.Name(), content));
  }
  MVX_ASSIGN_OR_RETURN(std::string sha256, Sha256OfFile(file.get()));
  return MappedFile{origin.path, std::move(sha256), std::move(file)};
}

}  // namespace

bool IsSystemFile(const struct stat& status, std::string_view name) {
  return status.st_uid == 0 && !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
         (name.starts_with("/usr/") || name.starts_with("/lib/") || name.starts_with("/lib64/") ||
          name == "/etc/ld.so.cache");
}

template <typename Work>
auto Shipper::Aside(UniqueFd file, Work work) const {
  const auto result = std::make_shared<std::invoke_result_t<Work, UniqueFd>>();
  run_aside_([result, work, owned = std::make_shared<UniqueFd>(std::move(file))] {
    *result = work(std::move(*owned));
  });
  return std::move(*result);
}

Shipper::Known Shipper::Study(const MappedFile& file, uint64_t size) const {
  const int fd = file.fd.get();
  Known known = {file.sha256, {}, {true, true}, {}};
  const ElfFile elf(fd);
  for (const ElfFile::Segment& segment : elf.code_segments())
    known.code.push_back({PageDown(segment.offset), PageUp(segment.offset + segment.bytes.size())});
  if (choice_.diversity != Diversity::kNone)
    known.fixes = FindAddressSeeds(fd, choice_.diversity == Diversity::kFull);
  const auto add = [&known](const std::optional<std::vector<CodeFix>>& traps, bool& unpatched) {
    unpatched = !traps;
    if (traps) known.fixes.insert(known.fixes.end(), traps->begin(), traps->end());
  };
  if (choice_.cpuid == FixChoice::kAlways) add(GuessCpuidSites(fd), known.unpatched.cpuid);
  if (size > kMaxSearched) return known;
  if (choice_.cpuid == FixChoice::kIfSure) add(FindCpuidSites(fd), known.unpatched.cpuid);
  if (choice_.counter) add(FindCounterSites(fd), known.unpatched.counter);
  return known;
}

absl::StatusOr<Shipment> Shipper::Prepare(UniqueFd file, const std::string& name, Range part,
                                          bool is_protected, bool by_loader) {
  struct stat status = {};
  if (fstat(file.get(), &status) != 0) return ErrnoError(Escape(name));
  const auto size = static_cast<uint64_t>(status.st_size);
  const bool stable = is_protected || IsSystemFile(status, name);
  // Other files hold the program's data, which has no place in a follower's cache.
  if (size > kMaxShipment || (!stable && ElfTypeOf(file.get()) == ElfType::kNone)) {
    part = {part.start, std::max(part.start, std::min(part.end, size))};
    const auto read = [origin = SnapshotOrigin{status.st_dev, status.st_ino, part.start, name},
                       part](UniqueFd own) { return ShipPart(own.get(), origin, part); };
    if (part.size() <= kSmallPart) return read(std::move(file));
    if (part.size() <= kMaxShipment) return Aside(std::move(file), read);
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot map more than 1 GiB of ", Escape(name), " at once"));
  }

  const Identity identity = {status.st_dev,         status.st_ino,          status.st_size,
                             status.st_ctim.tv_sec, status.st_ctim.tv_nsec, !stable};
  if (known_.size() > kMaxKnownFiles) known_.clear();
  Known known = known_[identity];
  std::shared_ptr<const MappedFile> mapped = files_.ByHash(known.sha256);
  // The table may have the same bytes as a file that can change.
  if (mapped == nullptr || (!stable && !mapped->sealed)) {
    const SnapshotOrigin origin = {status.st_dev, status.st_ino, 0, name};
    const auto hash = [=](UniqueFd own) { return HashFile(std::move(own), origin, size, !stable); };
    MVX_ASSIGN_OR_RETURN(MappedFile hashed, Aside(std::move(file), hash));
    mapped = files_.Add(name, std::move(hashed.sha256), std::move(hashed.fd));
    known = Study(*mapped, size);
    if (HasSettled(status)) known_[identity] = known;
  }
  Shipment shipment;
  shipment.file.set_name(Escape(name));
  shipment.file.set_sha256(known.sha256);
  shipment.offset = part.start;
  shipment.snapshot = stable ? nullptr : mapped;
  shipment.fixes = std::move(known.fixes);
  const auto holds_part = [&](Range code) {
    return code.Contains(part.start) && (part.end <= code.end || by_loader);
  };
  // The kernel makes only the segments of code executable.
  if (is_protected || std::ranges::any_of(known.code, holds_part))
    shipment.unpatched = known.unpatched;
  return shipment;
}

const Shipment& Shipper::Vdso() {
  if (vdso_.snapshot == nullptr || files_.ByHash(vdso_.file.sha256()) == nullptr) {
    vdso_.file.set_name(kVdsoName);
    vdso_.file.set_sha256(Sha256(VdsoImage()));
    vdso_.snapshot = files_.Add(kVdsoName, vdso_.file.sha256(),
                                ReadOnlyMemoryFile(kVdsoName, VdsoImage()).value_or(UniqueFd()));
  }
  return vdso_;
}

void AddFixes(const Shipment& shipment, wire::Mapping& mapping) {
  if (!(mapping.protection() & PROT_EXEC) || (mapping.flags() & MAP_SHARED)) return;
  for (const CodeFix& fix : shipment.fixes) {
    if (!Span(shipment.offset, mapping.size() + 1 - fix.bytes.size()).Contains(fix.offset))
      continue;
    wire::Poke& poke = *mapping.add_pokes();
    poke.set_address(mapping.address() + fix.offset - shipment.offset);
    poke.set_bytes(fix.bytes);
  }
}

}  // namespace mvx
