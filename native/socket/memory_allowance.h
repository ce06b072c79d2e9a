#pragma once

#include <cstdint>
#include <string>

namespace sdp::sockets {

// The limit of a process whose /proc/self/cgroup is the file `membership`, or UINT64_MAX if it has none.
uint64_t cgroupMemoryLimit(const char* membership, const std::string& mountPoint);

// The most memory that this process can take under its cgroup and its ulimits, or UINT64_MAX.
uint64_t memoryAllowance();

}  // namespace sdp::sockets
