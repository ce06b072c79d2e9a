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
  return withHeader(std::move(file), Side::kClient);
}

Opened<Region> Region::adopt(Descriptor file) {
  struct stat status{};
  struct statfs filesystem{};
  // The seals first: until they are on, the size may change. A memfd may also be on hugetlbfs.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  const bool safe = seals >= 0 && (seals & kSeals) == kSeals && fstat(file.get(), &status) == 0 &&
                    status.st_size == kRegionSize && fstatfs(file.get(), &filesystem) == 0 &&
                    filesystem.f_type == TMPFS_MAGIC;
  if (!safe) return {.failure = {Cause::kProtocol, EPROTO, "shared memory that is not sealed"}};
  return withHeader(std::move(file), Side::kServer);
}

Opened<Region> Region::withHeader(Descriptor file, Side side) {
  std::unique_ptr<Region> region(new Region(std::move(file), side));
  if (region->at(0) == nullptr) return {.failure = systemFailure("mmap")};
  if (Failure failure = region->back(0, sizeof(LinkHeader))) return {.failure = std::move(failure)};
  return {std::move(region)};
}

bool Region::map(size_t segment) {
  const uint64_t offset = uint64_t{segment} * kSegmentSize;
  const bool receiving = offset - poolStart(side_) < uint64_t{kPoolSegments} * kSegmentSize;
  segments_[segment] = Segment::map(file_.get(), offset,
                                    receiving ? Segment::Use::kReceiving : Segment::Use::kOther, faulted_);
  return segments_[segment] != nullptr;
}

Failure Region::back(uint64_t offset, uint64_t size) {
  const bool failed = fallocate(file_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(size)) != 0;
  // After any other error, such as an interruption, the first access allocates the pages.
  return failed && (errno == ENOSPC || errno == ENOMEM) ? noSharedMemory() : Failure{};
}

void Region::punch(uint64_t offset, uint64_t size) {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(size));
}

}  // namespace sdp::shm
