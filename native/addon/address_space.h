#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <limits>

namespace sdp::addon {

// How much more the process may map under RLIMIT_AS and RLIMIT_DATA, most of which V8 may have reserved
// already.
inline double addressSpaceLeft() {
  rlimit all{};
  rlimit data{};
  getrlimit(RLIMIT_AS, &all);
  getrlimit(RLIMIT_DATA, &data);
  if (std::min(all.rlim_cur, data.rlim_cur) == RLIM_INFINITY) return std::numeric_limits<double>::infinity();

  double allPages = 0;
  double dataPages = 0;
  if (FILE* file = std::fopen("/proc/self/statm", "re")) {
    if (std::fscanf(file, "%lf %*f %*f %*f %*f %lf", &allPages, &dataPages) != 2) allPages = dataPages = 0;
    std::fclose(file);
  }
  const auto left = [](rlim_t limit, double pages) {
    return static_cast<double>(limit) - pages * static_cast<double>(sysconf(_SC_PAGESIZE));
  };
  return std::max(std::min(left(all.rlim_cur, allPages), left(data.rlim_cur, dataPages)), 0.0);
}

}  // namespace sdp::addon
