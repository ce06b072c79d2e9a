#include "socket/memory_allowance.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "fabric/os/proc_file.h"

namespace sdp::sockets {
namespace {

// A file that is missing, or that says "max", sets no limit.
uint64_t limitIn(const std::string& path) {
  const auto numbers = readNumbers(path.c_str());
  return numbers && !numbers->empty() && numbers->front() != 0 ? numbers->front() : UINT64_MAX;
}

uint64_t version1Limit(const std::string& folder) {
  return std::min(limitIn(folder + "/memory.limit_in_bytes"),
                  limitIn(folder + "/memory.soft_limit_in_bytes"));
}

// A runtime such as V8 may have reserved most of the address space already.
uint64_t addressSpaceLeft() {
  rlimit all{};
  rlimit data{};
  getrlimit(RLIMIT_AS, &all);
  getrlimit(RLIMIT_DATA, &data);
  if (std::min(all.rlim_cur, data.rlim_cur) == RLIM_INFINITY) return UINT64_MAX;

  constexpr size_t kAllField = 0;
  constexpr size_t kDataField = 5;
  std::vector<uint64_t> pages = readNumbers("/proc/self/statm").value_or(std::vector<uint64_t>{});
  pages.resize(kDataField + 1);
  const auto left = [&](uint64_t limit, size_t field) {
    return limit - std::min(limit, pages[field] * static_cast<uint64_t>(sysconf(_SC_PAGESIZE)));
  };
  return std::min(left(all.rlim_cur, kAllField), left(data.rlim_cur, kDataField));
}

}  // namespace

uint64_t cgroupMemoryLimit(const char* membership, const std::string& mountPoint) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(membership, "re"), std::fclose);
  uint64_t limit = UINT64_MAX;
  for (std::array<char, 4096> line{}; file && std::fscanf(file.get(), " %4095[^\n]", line.data()) == 1;) {
    const std::string entry = line.data();
    if (entry.starts_with("0::")) {
      const std::string folder = mountPoint + entry.substr(3);
      limit = std::min({limit, limitIn(folder + "/memory.max"), limitIn(folder + "/memory.high")});
    } else if (const size_t at = entry.find(":memory:"); at != std::string::npos) {
      // A container has its own group mounted at the top, under the path that the host knows it by.
      const std::string top = mountPoint + "/memory";
      limit = std::min({limit, version1Limit(top + entry.substr(at + 8)), version1Limit(top)});
    }
  }
  return limit;
}

uint64_t memoryAllowance() {
  return std::min(cgroupMemoryLimit("/proc/self/cgroup", "/sys/fs/cgroup"), addressSpaceLeft());
}

}  // namespace sdp::sockets
