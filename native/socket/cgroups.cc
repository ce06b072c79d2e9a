#include "socket/cgroups.h"

#include <algorithm>

#include "fabric/os/proc_file.h"

namespace sdp::sockets {
namespace {

// Version 1 shows the lack of a limit as a number near 2^63, or as -1.
constexpr uint64_t kNoLimitFrom = uint64_t{1} << 62;

}  // namespace

Cgroups::Cgroups(const char* membership, std::string mountPoint)
    : membership_("\n" + readText(membership).value_or("")), mountPoint_(std::move(mountPoint)) {}

// That includes the top, where a container has its own group mounted, whatever path the host knows it by.
std::vector<Cgroups::Group> Cgroups::of(const std::string& controller) const {
  // Controllers of version 1 may share a line, as in "4:cpu,cpuacct:/app".
  std::string names = membership_;
  std::ranges::replace(names, ',', ':');
  std::vector<Group> groups;
  for (const bool isVersion1 : {false, true}) {
    const size_t line = names.find(isVersion1 ? ":" + controller + ":" : "\n0::");
    const size_t start = line != std::string::npos ? membership_.find('/', line) : line;
    if (start == std::string::npos) continue;
    const std::string top = isVersion1 ? mountPoint_ + "/" + controller : mountPoint_;
    std::string path = membership_.substr(start, membership_.find('\n', start) - start);
    for (path = path == "/" ? "" : path;; path.erase(path.rfind('/'))) {
      groups.push_back({top + path, isVersion1});
      if (path.empty()) break;
    }
  }
  return groups;
}

bool Cgroups::hasCpuQuota() const {
  return std::ranges::any_of(of("cpu"), [](const Group& group) {
    return numberIn(group.folder + (group.isVersion1 ? "/cpu.cfs_quota_us" : "/cpu.max"), 0) > 0;
  });
}

uint64_t Cgroups::numberIn(const std::string& path, uint64_t otherwise) {
  const auto numbers = readNumbers(path.c_str());
  return numbers && !numbers->empty() && numbers->front() != 0 && numbers->front() < kNoLimitFrom
             ? numbers->front()
             : otherwise;
}

}  // namespace sdp::sockets
