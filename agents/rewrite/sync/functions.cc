#include "agents/rewrite/sync/functions.h"

#include <algorithm>
#include <initializer_list>

namespace mvx {

namespace {

enum class Home : uint8_t { kLibc, kAllocator, kAnywhere };

struct Family {
  Home home;
  SectionKind kind;
  bool self_contained;
  // The functions' names, without leading underscores.
  std::initializer_list<std::string_view> names;
};

// The rest of libc, stdio among it, has plain locks. Their instructions are ordered like any
// others.
const Family kFamilies[] = {
    {Home::kLibc,
     SectionKind::kMutex,
     true,
     {"pthread_mutex_lock", "pthread_mutex_trylock", "pthread_mutex_timedlock",
      "pthread_mutex_clocklock", "pthread_mutex_unlock", "pthread_mutex_consistent",
      "pthread_mutex_destroy", "pthread_mutex_setprioceiling"}},
    {Home::kLibc,
     SectionKind::kConditionWait,
     true,
     {"pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait"}},
    {Home::kLibc,
     SectionKind::kCondition,
     true,
     {"pthread_cond_signal", "pthread_cond_broadcast", "pthread_cond_destroy"}},
    {Home::kLibc,
     SectionKind::kObject,
     true,
     {"pthread_rwlock_rdlock", "pthread_rwlock_tryrdlock", "pthread_rwlock_timedrdlock",
      "pthread_rwlock_clockrdlock", "pthread_rwlock_wrlock", "pthread_rwlock_trywrlock",
      "pthread_rwlock_timedwrlock", "pthread_rwlock_clockwrlock", "pthread_rwlock_unlock",
      "pthread_barrier_wait", "pthread_barrier_destroy", "sem_wait", "sem_trywait", "sem_timedwait",
      "sem_clockwait", "sem_post", "sem_getvalue"}},
    {Home::kLibc, SectionKind::kOnce, true, {"pthread_once"}},
    {Home::kLibc,
     SectionKind::kProcess,
     false,
     {"pthread_create", "pthread_join", "pthread_tryjoin_np", "pthread_timedjoin_np",
      "pthread_clockjoin_np", "pthread_detach", "pthread_cancel", "pthread_testcancel",
      "pthread_getattr_np", "pthread_key_create", "pthread_key_delete", "thrd_join", "fork"}},
    // These load a library or a table on first use, and test for that with a plain load.
    {Home::kLibc,
     SectionKind::kRuntime,
     false,
     {"libc_unwind_link_get", "getaddrinfo", "getnameinfo", "gethostbyname_r", "gethostbyname2_r",
      "gethostbyaddr_r", "getservbyname_r", "getservbyport_r", "getprotobyname_r", "getpwnam_r",
      "getpwuid_r", "getgrnam_r", "getgrgid_r", "getgrouplist", "initgroups"}},
    // A thread's way out begins with the first two. A static program may lack the first.
    {Home::kLibc, SectionKind::kEnding, false, {"call_tls_dtors", "nptl_deallocate_tsd", "exit"}},
    {Home::kAllocator,
     SectionKind::kProcess,
     true,
     {"malloc", "free", "calloc", "realloc", "memalign", "posix_memalign", "aligned_alloc",
      "valloc", "pvalloc", "malloc_trim", "mallinfo", "mallinfo2", "mallopt", "malloc_stats",
      "malloc_info",
      // jemalloc's own, and operators new and delete.
      "mallocx", "rallocx", "xallocx", "dallocx", "sdallocx", "mallctl", "mallctlbymib",
      "malloc_stats_print", "Znwm", "Znam", "ZdlPv", "ZdaPv", "ZdlPvm", "ZdaPvm"}},
    {Home::kAnywhere, SectionKind::kGuard, true, {"cxa_guard_acquire"}},
    {Home::kAnywhere, SectionKind::kGuardRelease, true, {"cxa_guard_release"}},
    {Home::kAnywhere, SectionKind::kGuardAbort, true, {"cxa_guard_abort"}},
};

std::string_view Bare(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('_'), name.size()));
}

bool Defines(const ElfCode& code, std::string_view name) {
  return std::ranges::any_of(code.symbols(), [&](const ElfCode::Symbol& symbol) {
    return symbol.range.size() != 0 && symbol.name == name;
  });
}

// Leaves out the queries: they only read the calling thread's state, and inner loops call them.
bool IsRuntimeEntry(const ElfCode::Symbol& symbol) {
  return symbol.exported && !symbol.name.starts_with("omp_get_") &&
         !symbol.name.starts_with("omp_in_");
}

}  // namespace

bool HasLibc(const ElfCode& code) {
  return Defines(code, "__libc_malloc") && Defines(code, "__libc_start_main");
}

bool IsRuntime(const ElfCode& code) { return code.soname().starts_with("libgomp"); }

std::map<uint64_t, SyncFunction> FindSyncFunctions(const ElfCode& code) {
  const bool libc = HasLibc(code);
  const bool allocator = libc || (Defines(code, "malloc") && Defines(code, "free"));
  std::map<std::string_view, const Family*> families;
  for (const Family& family : kFamilies) {
    if (family.home == Home::kLibc ? !libc : family.home == Home::kAllocator && !allocator)
      continue;
    for (const std::string_view name : family.names) families[name] = &family;
  }

  std::map<uint64_t, SyncFunction> functions;
  for (const ElfCode::Symbol& symbol : code.symbols()) {
    if (symbol.range.size() == 0) continue;
    SyncFunction function = {.name = symbol.name};
    if (const auto found = families.find(Bare(symbol.name)); found != families.end()) {
      function.kind = found->second->kind;
      // Another allocator may have threads of its own.
      function.self_contained =
          found->second->self_contained && (libc || found->second->home != Home::kAllocator);
    } else if (libc && Bare(symbol.name) == "pthread_spin_lock") {
      function.self_contained = true;
      function.is_spin_lock = true;
    } else if (IsRuntime(code) && IsRuntimeEntry(symbol)) {
      function.kind = SectionKind::kRuntime;
    } else {
      continue;
    }
    // Of several names for one function, users know the shortest.
    const auto [entry, added] = functions.try_emplace(symbol.range.start, function);
    if (symbol.name.size() < entry->second.name.size()) entry->second.name = symbol.name;
  }
  return functions;
}

}  // namespace mvx
