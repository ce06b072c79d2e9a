#include "fabric/shm/region.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "fabric/os/system_failure.h"

namespace sdp::shm {
namespace {

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

}  // namespace

Opened<Region> Region::create() {
  Descriptor file(memfd_create("sdp-net", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) return {.failure = systemFailure("memfd_create")};
  if (ftruncate(file.get(), kRegionSize) != 0) return {.failure = systemFailure("ftruncate")};
  if (fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) return {.failure = systemFailure("fcntl")};
  return withHeader(std::move(file));
}

Opened<Region> Region::adopt(Descriptor file) {
  struct stat status{};
  struct statfs filesystem{};
  // The seals first: until they are on, the size may change. And a hole in hugetlbfs can raise SIGBUS.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  const bool safe = seals >= 0 && (seals & kSeals) == kSeals && fstat(file.get(), &status) == 0 &&
                    status.st_size == kRegionSize && fstatfs(file.get(), &filesystem) == 0 &&
                    filesystem.f_type == TMPFS_MAGIC;
  if (!safe) return {.failure = {Cause::kProtocol, EPROTO, "shared memory that is not sealed"}};
  return withHeader(std::move(file));
}

Opened<Region> Region::withHeader(Descriptor file) {
  std::unique_ptr<Region> region(new Region(std::move(file)));
  if (region->at(0) == nullptr) return {.failure = systemFailure("mmap")};
  return {std::move(region)};
}

bool Region::map(size_t segment) {
  void* memory = mmap(nullptr, kSegmentSize, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(),
                      static_cast<off_t>(segment * kSegmentSize));
  if (memory == MAP_FAILED) return false;
  // A core dump would fill in every hole.
  madvise(memory, kSegmentSize, MADV_DONTDUMP);
  segments_[segment].reset(static_cast<std::byte*>(memory));
  return true;
}

void Region::Unmap::operator()(std::byte* segment) const { munmap(segment, kSegmentSize); }

void Region::punch(uint64_t offset, uint64_t size) {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(size));
}

}  // namespace sdp::shm
