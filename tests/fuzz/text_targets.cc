// What people type, and the text that the kernel and GCC write.

#include <elf.h>

#include "agents/compiler/marking.h"
#include "kernel/initial_stack.h"
#include "kernel/proc.h"
#include "leader/options.h"
#include "leader/partial/profile.h"
#include "proto/pki/authority.h"
#include "proto/pki/pem.h"
#include "proto/transport/endpoint.h"
#include "shm/profile.h"
#include "tests/fuzz/target.h"

namespace mvx {

namespace {

using Seeds = std::vector<std::string>;

void Endpoints(std::string_view input) {
  for (const auto parse : {ParseEndpoint, ParseListenEndpoint}) {
    const absl::StatusOr<Endpoint> endpoint = parse(input);
    if (!endpoint.ok()) {
      FUZZ_CHECK(IsPlainText(std::string(endpoint.status().message())));
      continue;
    }
    const std::string text = endpoint->ToString();
    FUZZ_CHECK(IsPlainText(text) && parse(text).value().ToString() == text);
  }
  const auto list = ParseEndpoints(input);
  FUZZ_CHECK(list.ok() ? !list->empty() : IsPlainText(std::string(list.status().message())));
}

const Registered endpoints({"endpoints", Endpoints, [] {
                              return Seeds{"hostB", "[::1]:7410", ":0",
                                           "10.0.0.2:7411, HostC,\r\n::ffff:1.2.3.4,"};
                            }});

// A word on each line.
void Flags(std::string_view input) {
  LeaderOptions options;
  const auto line = ParseLeaderOptions(absl::StrSplit(std::string(input), '\n'), options);
  if (!line.ok()) return FUZZ_CHECK(IsPlainText(std::string(line.status().message())));
  const RunOptions& run = options.run;
  FUZZ_CHECK(run.link.max_lag > 0 && run.link.follower_timeout > absl::ZeroDuration());
  FUZZ_CHECK(run.temporal_exemption >= 0 && run.temporal_exemption <= 1);
  FUZZ_CHECK(line->answer || run.link.min_followers <= options.connect.followers.size() +
                                                           options.connect.embedded.size());
}

const Registered flags(
    {"flags", Flags, [] {
       return Seeds{
           "--max-lag=1.5 MiB\n--follower-timeout\n1m30s\n--temporal-exemption=.5\n--\nls",
           "--followers=a,b\n--min-followers=1\n--local-followers\n2\n--policy=BASE\nls",
           "--threads=total-order\n--shm-internal=a*, b\n--metrics-listen=:0\n--verbose\nls",
           "--partial=f,g\n--record=r\n--record-limit=4G\n--transport=rdma\nls", "--help"};
     }});

void Profiles(std::string_view input) {
  FUZZ_CHECK(IsPlainText(std::string(ShmProfile::Parse(input).status().message())));
  const absl::StatusOr<Profile> profile = Profile::Parse(input);
  if (!profile.ok()) return FUZZ_CHECK(IsPlainText(std::string(profile.status().message())));
  const std::string text = profile->ToText();
  FUZZ_CHECK(Profile::Parse(text).value().ToText() == text);
}

const Registered profiles({"profiles", Profiles, [] {
                             return Seeds{ShmProfile::Header() + std::string(64, 'a') +
                                              " 0x1234 libc.so.6\r\n",
                                          "mvx-partial-profile 1\nmodule 1f a.out\nfunction 0x10 "
                                          "f\nguarded 20\nobject 40 8 o\nend\n"};
                           }});

void Pem(std::string_view input) {
  if (const Certificate certificate = ParseCertificate(input)) {
    ValidFrom(certificate);
    ValidUntil(certificate);
    FUZZ_CHECK(IsPlainText(ToPem(certificate)));
  }
  if (const PrivateKey key = ParsePrivateKey(input)) FUZZ_CHECK(IsPlainText(ToPem(key)));
}

const Registered pem({"pem", Pem, [] {
                        const Authority authority = CreateAuthority().value();
                        return Seeds{authority.certificate, authority.key};
                      }});

void Maps(std::string_view input) {
  const std::vector<MapsEntry> maps = ParseMaps(input);
  FUZZ_CHECK(maps.size() <= input.size());
  if (const std::optional<uint64_t> gap = FindGap(maps, kCodeWindows, kCodeWindows.start, 8192)) {
    FUZZ_CHECK(kCodeWindows.Contains(*gap) && kCodeWindows.Contains(*gap + 8191));
  }
}

const Registered maps({"maps", Maps, [] {
                         return Seeds{
                             "300000000000-300000002000 r-xp 00001000 fe:01 42     /a b (deleted)\n"
                             "7ffc00000000-7ffc00021000 rw-s 00000000 00:00 0 [stack]\n"};
                       }});

void Stack(std::string_view input) {
  std::optional<InitialStack> stack = InitialStack::Parse(std::string(input));
  if (!stack) return;
  stack->Relocate([](uint64_t address) { return address; });
  stack->Relocate([](uint64_t address) { return address ^ kWindowSize; });
  stack->Set(AT_RANDOM, 7);
  FUZZ_CHECK(stack->bytes().size() == input.size());
  FUZZ_CHECK(stack->Get(AT_RANDOM) == 7 || stack->Get(AT_RANDOM) == 0);
}

const Registered stack({"stack", Stack, [] {
                          const uint64_t words[] = {1,      0x7000,  0,  0x7008,  0, AT_RANDOM,
                                                    0x7010, AT_PHDR, 64, AT_NULL, 0};
                          return Seeds{Bytes(words)};
                        }});

void Assembly(std::string_view input) {
  const MarkedAssembly some = MarkAccesses(input, Accesses::kAtomic);
  const MarkedAssembly all = MarkAccesses(input, Accesses::kAtomicAndVolatile);
  FUZZ_CHECK(some.unmarked.size() <= all.unmarked.size());
}

const Registered assembly(
    {"assembly", Assembly, [] {
       const std::string about =
           "#(insn 7 (set (mem/v:SI [-1  S4 A32])\n# \"a.c\":4:2 81 {*mov_internal}\n";
       const std::string note = "\t# 7\t[c=6 l=6]  *mov/0\n";
       return Seeds{about + "\tvmovq\td(%rip), %xmm0" + note, about + "\tfldt\tx(%rip)" + note,
                    about + "\tjmp\t[QWORD PTR f[rip]]" + note,
                    "#APP\n\tnop\n#NO_APP\n\tcall\t__atomic_load_16@PLT" + note};
     }});

}  // namespace

}  // namespace mvx
