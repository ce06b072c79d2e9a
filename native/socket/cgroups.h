// The process's control groups, of either version.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sdp::sockets {

class Cgroups {
 public:
  struct Group {
    std::string folder;
    bool isVersion1;
  };

  // The arguments are for tests.
  explicit Cgroups(const char* membership = "/proc/self/cgroup", std::string mountPoint = "/sys/fs/cgroup");

  // Those in which `controller` may limit the process: its own, and all above them.
  std::vector<Group> of(const std::string& controller) const;
  bool hasCpuQuota() const;

  // A file that is missing, or that says that there is no limit, gives `otherwise`.
  static uint64_t numberIn(const std::string& path, uint64_t otherwise);

 private:
  std::string membership_;
  std::string mountPoint_;
};

}  // namespace sdp::sockets
