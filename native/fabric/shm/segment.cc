#include "fabric/shm/segment.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "fabric/os/proc_file.h"
#include "fabric/os/system_failure.h"

namespace sdp::shm {
namespace {

// F_SEAL_FUTURE_WRITE, of Linux 5.1, which older headers lack. It forbids punching holes too.
constexpr int kSealFutureWrite = 0x10;
constexpr off_t kStatBlockSize = 512;
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | kSealFutureWrite;

// There the kernel may refuse a page when it is first touched, which would raise SIGBUS.
bool overcommitIsStrict() {
  static const bool strict = readNumbers("/proc/sys/vm/overcommit_memory") == std::vector<uint64_t>{2};
  return strict;
}

}  // namespace

Segment::~Segment() {
  if (*this) munmap(bytes_.data(), bytes_.size());
}

Failure Segment::create(size_t size, Descriptor& file) {
  // Growing a file past this limit would raise SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
    return systemFailure("ftruncate", EFBIG);
  file = Descriptor(memfd_create("sdp-net", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) return systemFailure("memfd_create");
  const auto length = static_cast<off_t>(size);
  if (ftruncate(file.get(), length) != 0) return systemFailure("ftruncate");
  if (overcommitIsStrict() && fallocate(file.get(), 0, 0, length) != 0) return systemFailure("fallocate");
  Segment made;
  if (Failure failure = made.attach(file, size, PROT_READ | PROT_WRITE)) return failure;
  if (fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) return systemFailure("fcntl(F_ADD_SEALS)");
  *this = std::move(made);
  return {};
}

Failure Segment::map(const Descriptor& file, size_t size) {
  struct stat status{};
  struct statfs system{};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  // A file of huge pages can be sealed too, but its pages may not be there when they are touched.
  const bool sound = seals >= 0 && (seals & kSeals) == kSeals && fstatfs(file.get(), &system) == 0 &&
                     system.f_type == TMPFS_MAGIC && fstat(file.get(), &status) == 0 &&
                     static_cast<uint64_t>(status.st_size) >= size;
  if (!sound) return {Cause::kProtocol, EPROTO, "shared memory that is not sealed"};
  if (overcommitIsStrict() && status.st_blocks * kStatBlockSize < status.st_size)
    return {Cause::kProtocol, EPROTO, "shared memory whose pages are not all there"};
  return attach(file, size, PROT_READ);
}

Failure Segment::attach(const Descriptor& file, size_t size, int protection) {
  void* address = mmap(nullptr, size, protection, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) return systemFailure("mmap");
  Segment mapped;
  mapped.bytes_ = {static_cast<std::byte*>(address), size};
  if (madvise(address, size, MADV_DONTFORK) != 0) return systemFailure("madvise");
  *this = std::move(mapped);
  return {};
}

}  // namespace sdp::shm
