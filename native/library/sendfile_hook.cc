// sendfile(2). A joined stream gets the file's bytes through a buffer.
#include "hooks/transfer.h"

namespace sdp::hooks {
namespace {

// The same size as one message, and little enough for a thread's stack.
constexpr size_t kFileStep = 32 << 10;
// So that a candidate can join part of the way through a large file.
constexpr size_t kKernelFileStep = 1 << 20;

// Each step moves up to `size` bytes, and lowers that to how many it tried.
std::optional<ssize_t> copyStep(int fd, int file, off_t* offset, size_t& size) {
  std::array<std::byte, kFileStep> buffer;
  size = std::min(size, buffer.size());
  const off_t from = offset != nullptr ? *offset : lseek(file, 0, SEEK_CUR);
  const ssize_t found = from >= 0 ? pread(file, buffer.data(), size, from) : -1;
  // Only the kernel knows what it makes of such a file.
  if (found < 0) return leaveAnyway(fd), std::nullopt;
  const ssize_t count = found > 0 ? sdp_write(fd, buffer.data(), found) : 0;
  if (count > 0) offset != nullptr ? void(*offset += count) : void(lseek(file, count, SEEK_CUR));
  return count;
}

std::optional<ssize_t> step(int fd, int file, off_t* offset, size_t& size) {
  Slot* slot = useSlot(fd);
  if (slot == nullptr || !slot->isConnection()) return next.sendfile(fd, file, offset, size);
  joinIfDue(fd, *slot);
  if (const LibcCall call{*slot}) {
    size = std::min(size, kKernelFileStep);
    return countCall(*slot, {.pieces = {}, .writes = true}, next.sendfile(fd, file, offset, size));
  }
  return copyStep(fd, file, offset, size);
}

}  // namespace

ssize_t sdp_sendfile(int fd, int file, off_t* offset, size_t size) {
  leaveAnyway(file);
  if (slotOf(fd) == nullptr) return next.sendfile(fd, file, offset, size);
  const int error = errno;
  for (size_t done = 0;;) {
    size_t tried = size - done;
    const std::optional<ssize_t> count = step(fd, file, offset, tried);
    if (!count) continue;
    if (*count < 0 && done == 0) return -1;
    done += std::max<ssize_t>(*count, 0);
    if (*count != static_cast<ssize_t>(tried) || done == size)
      return errno = error, static_cast<ssize_t>(done);
  }
}

ssize_t sdp_sendfile64(int fd, int file, off_t* offset, size_t size) {
  return sdp_sendfile(fd, file, offset, size);
}

}  // namespace sdp::hooks
