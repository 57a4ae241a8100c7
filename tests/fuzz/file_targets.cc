// Recordings and ELF files.

#include <iostream>
#include <sstream>

#include "agents/rewrite/address_seeds.h"
#include "agents/rewrite/code_fixes.h"
#include "agents/rewrite/detour.h"
#include "agents/rewrite/instruction.h"
#include "base/files.h"
#include "leader/partial/function_name.h"
#include "leader/partial/module.h"
#include "ops/commands.h"
#include "ops/scan/advice.h"
#include "ops/scan/libraries.h"
#include "proto/recording/format.h"
#include "shm/instruction.h"
#include "tests/fuzz/target.h"

namespace mvx {

namespace {

using Seeds = std::vector<std::string>;

Seeds Contents(const std::vector<std::string>& paths) {
  Seeds contents;
  for (const std::string& path : paths) contents.push_back(ReadFile(path).value());
  return contents;
}

// A forger would repair the checksums.
std::string Resealed(std::string_view input) {
  std::string sealed = Bytes(Take<recording::Preamble>(input));
  while (!input.empty()) {
    const auto header = Take<recording::FrameHeader>(input);
    const std::string_view content = input.substr(0, header.size);
    input.remove_prefix(content.size());
    sealed.append(Bytes(recording::FrameHeader::For(header.kind, content, header.verified)))
        .append(content);
  }
  return sealed;
}

void Recording(std::string_view input) {
  for (const std::string& content : {std::string(input), Resealed(input)}) {
    std::ostringstream printed;
    std::streambuf* const terminal = std::cout.rdbuf(printed.rdbuf());
    const absl::StatusOr<int> status = RunDump({AsFile(content).path});
    std::cout.rdbuf(terminal);
    FUZZ_CHECK(IsPlainText(printed.str()) && IsPlainText(std::string(status.status().message())));
  }
}

const Registered recordings({"recording", Recording, [] { return Contents(SampleRecordings()); }});

void Elf(std::string_view input) {
  const int fd = AsFile(input).fd;
  for (const CodeFix& site : GuessCpuidSites(fd))
    FUZZ_CHECK(input.substr(site.offset).starts_with(kCpuid));
  for (const CodeFix& site : FindCounterSites(fd).value_or(std::vector<CodeFix>())) {
    const std::string_view found = input.substr(site.offset, site.bytes.size());
    FUZZ_CHECK(found == kRdtsc || found == kRdtscp);
  }
  for (const CodeFix& fix : FindAddressSeeds(fd, /*data_moves=*/true))
    FUZZ_CHECK(fix.offset + fix.bytes.size() <= input.size());
}

// What a leader does with each file that a program maps as code, and what `mvxctl scan` adds.
void SyncSitesOf(std::string_view input) {
  const int fd = AsFile(input).fd;
  if (const absl::StatusOr<Needs> needs = ReadNeeds(fd); !needs.ok()) {
    FUZZ_CHECK(IsPlainText(std::string(needs.status().message())));
  }
  std::optional<Findings> findings = Examine(fd, /*with_sources=*/true);
  if (!findings) return;
  for (const ScannedSite& site : findings->sites)
    FUZZ_CHECK(IsPlainText(site.instruction + site.function + site.source));
  FUZZ_CHECK(!Advise({{"file", *std::move(findings)}}).notes.empty());
}

const Registered sync_sites({"sync_sites", SyncSitesOf, [] { return Contents(SampleImages()); }});

const Registered elf({"elf", Elf, [] { return Contents(SampleImages()); }});

// What partial execution asks of a file.
void Gates(std::string_view input) {
  const std::unique_ptr<Module> module = Module::Open(AsFile(input).fd, "/absent/file", "hash");
  if (module == nullptr) return;
  std::vector<uint64_t> addresses =
      FunctionName::Parse("Leaf").value().Find(*module).value_or(std::vector<uint64_t>());
  for (const Module::Mark& mark : module->FindMarks()) addresses.push_back(mark.address);
  for (const Module::Symbol& symbol : module->symbols()) addresses.push_back(symbol.range.start);
  for (const uint64_t address : addresses) {
    const Module::Symbol* symbol = module->SymbolAt(address);
    FUZZ_CHECK(symbol == nullptr || symbol->range.start <= address);
    module->IsEntry(address);
    module->ObjectAt(address);
    module->RuleAt(address);
  }
}

const Registered gates({"gates", Gates, [] { return Contents(SampleImages()); }});

// An instruction that faults on external shared memory.
void SharedAccess(std::string_view input) {
  const cs_insn* decoded = Disassemble(input, 0x1000);
  const std::optional<MemoryInstruction> access =
      decoded != nullptr ? DescribeInstruction(*decoded) : std::nullopt;
  if (!access) return;
  FUZZ_CHECK(access->size > 0 && access->length == decoded->size);
  if (access->kind > MemoryInstruction::kRewrite || access->through_rdi) return;
  const uint64_t registers[16] = {};
  access->AddressIn(registers, 0x1000 + access->length, 0);
  FUZZ_CHECK(!access->OnCopy(64).empty());
}

const Registered shared_access({"shared_access", SharedAccess, [] {
                                  return Seeds{"\x48\x8b\x44\x8f\x08", "\xf0\x0f\xc1\x07",
                                               "\xc5\xfe\x7f\x07", "\xf3\xa4",
                                               "\x62\xf1\xfe\x49\x6f\x07"};
                                }});

// The code before a `syscall` instruction.
void Site(std::string_view input) {
  constexpr uint64_t kSite = 0x3000'0000'1000;
  const std::string code = std::string(input.substr(0, kPatchContext)) + "\x0f\x05";
  const std::optional<SitePatch> patch = PatchSite(code, kSite, kSite + (1 << 20));
  if (!patch) return;
  FUZZ_CHECK(patch->address + code.size() >= kSite && patch->address + patch->jump.size() <= kSite);
  FUZZ_CHECK(patch->trampoline.size() <= kMaxTrampolineSize);
}

const Registered site({"syscall_site", Site, [] {
                         return Seeds{std::string(20, '\x90') +
                                      "\x80\x3d\x11\x22\x33\x01\x01\x74\x17\x31\xc0"};
                       }});

}  // namespace

}  // namespace mvx
