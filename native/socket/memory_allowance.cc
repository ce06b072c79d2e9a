#include "socket/memory_allowance.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "fabric/os/proc_file.h"

namespace sdp::sockets {

struct MemoryLimits::Names {
  const char* hardLimit;
  const char* softLimit;
  const char* usage;
  const char* statPrefix;
};

namespace {

uint64_t fieldOf(const std::string& text, const std::string& name) {
  const size_t at = text.find("\n" + name + " ");
  return at != std::string::npos ? std::strtoull(&text[at + name.size() + 2], nullptr, 10) : 0;
}

uint64_t bytesOfPages(uint64_t count) { return count * static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

MemoryRoom roomUnder(uint64_t limit, uint64_t used) {
  return {limit, limit == UINT64_MAX ? limit : limit - std::min(limit, used)};
}
MemoryRoom nearer(MemoryRoom first, MemoryRoom second) { return second.left < first.left ? second : first; }

// A runtime such as V8 may have reserved most of the address space already.
MemoryRoom addressSpace() {
  rlimit all{RLIM_INFINITY, RLIM_INFINITY};
  rlimit data = all;
  getrlimit(RLIMIT_AS, &all);
  getrlimit(RLIMIT_DATA, &data);
  if (std::min(all.rlim_cur, data.rlim_cur) == RLIM_INFINITY) return {};
  constexpr size_t kAllField = 0;
  constexpr size_t kDataField = 5;
  std::vector<uint64_t> pages = readNumbers("/proc/self/statm").value_or(std::vector<uint64_t>{});
  pages.resize(kDataField + 1);
  return nearer(roomUnder(all.rlim_cur, bytesOfPages(pages[kAllField])),
                roomUnder(data.rlim_cur, bytesOfPages(pages[kDataField])));
}

}  // namespace

MemoryLimits::MemoryLimits(const Cgroups& cgroups) : lowest_(bytesOfPages(sysconf(_SC_PHYS_PAGES))) {
  static constexpr Names kVersion1{"/memory.limit_in_bytes", "/memory.soft_limit_in_bytes",
                                   "/memory.usage_in_bytes", "total_"};
  static constexpr Names kVersion2{"/memory.max", "/memory.high", "/memory.current", ""};
  for (const auto& [folder, isVersion1] : cgroups.of("memory")) {
    const Names& names = isVersion1 ? kVersion1 : kVersion2;
    const uint64_t hardLimit = Cgroups::numberIn(folder + names.hardLimit, UINT64_MAX);
    if (hardLimit != UINT64_MAX) cgroups_.push_back({folder, &names});
    lowest_ = std::min({lowest_, hardLimit, Cgroups::numberIn(folder + names.softLimit, UINT64_MAX)});
  }
}

uint64_t MemoryLimits::allowance() const { return std::min(lowest_, addressSpace().left); }

MemoryRoom MemoryLimits::room() const {
  MemoryRoom room = addressSpace();
  for (const auto& [folder, names] : cgroups_) {
    const uint64_t limit = Cgroups::numberIn(folder + names->hardLimit, UINT64_MAX);
    uint64_t used = Cgroups::numberIn(folder + names->usage, 0);
    // The kernel takes far longer over this file.
    const std::string statistics =
        used > limit / 2 ? "\n" + readText((folder + "/memory.stat").c_str()).value_or("") : "";
    for (const char* cache : {"active_file", "inactive_file"})
      used -= std::min(used, fieldOf(statistics, std::string(names->statPrefix) + cache));
    room = nearer(room, roomUnder(limit, used));
  }
  return room;
}

}  // namespace sdp::sockets
