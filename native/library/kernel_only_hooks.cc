// The calls that move bytes inside libc or the kernel. A stream returns to TCP before any of them.
#include "hooks/access.h"
#include "hooks/libc.h"

namespace sdp::hooks {

int sdp_recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
  return leaveAnyway(fd), next.recvmmsg(fd, messages, count, flags, timeout);
}

int sdp_sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
  for (unsigned i = 0; messages != nullptr && i < count; i++) leavePassed(messages[i].msg_hdr);
  return leaveAnyway(fd), next.sendmmsg(fd, messages, count, flags);
}

ssize_t sdp_preadv2(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  return leaveAnyway(fd), next.preadv2(fd, pieces, count, offset, flags);
}

ssize_t sdp_preadv64v2(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  return sdp_preadv2(fd, pieces, count, offset, flags);
}

ssize_t sdp_pwritev2(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  return leaveAnyway(fd), next.pwritev2(fd, pieces, count, offset, flags);
}

ssize_t sdp_pwritev64v2(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  return sdp_pwritev2(fd, pieces, count, offset, flags);
}

ssize_t sdp_splice(int from, off_t* fromOffset, int to, off_t* toOffset, size_t size, unsigned flags) {
  leaveAnyway(from);
  return leaveAnyway(to), next.splice(from, fromOffset, to, toOffset, size, flags);
}

int sdp_sockatmark(int fd) { return leaveAnyway(fd), next.sockatmark(fd); }
FILE* sdp_fdopen(int fd, const char* mode) { return leaveAnyway(fd), next.fdopen(fd, mode); }
int sdp_vdprintf(int fd, const char* format, va_list list) {
  return leaveAnyway(fd), next.vdprintf.find()(fd, format, list);
}

int sdp___vdprintf_chk(int fd, int level, const char* format, va_list list) {
  return leaveAnyway(fd), next.__vdprintf_chk.find()(fd, level, format, list);
}

int sdp_dprintf(int fd, const char* format, ...) {
  va_list list;
  va_start(list, format);
  const int result = sdp_vdprintf(fd, format, list);
  va_end(list);
  return result;
}

int sdp___dprintf_chk(int fd, int level, const char* format, ...) {
  va_list list;
  va_start(list, format);
  const int result = sdp___vdprintf_chk(fd, level, format, list);
  va_end(list);
  return result;
}

int sdp_aio_read(aiocb* request) { return leaveAnyway(request->aio_fildes), next.aio_read(request); }
int sdp_aio_read64(aiocb* request) { return sdp_aio_read(request); }
int sdp_aio_write(aiocb* request) { return leaveAnyway(request->aio_fildes), next.aio_write(request); }
int sdp_aio_write64(aiocb* request) { return sdp_aio_write(request); }

int sdp_lio_listio(int mode, aiocb* const* requests, int count, sigevent* notice) {
  for (int i = 0; i < count; i++) leaveAnyway(requests[i] != nullptr ? requests[i]->aio_fildes : -1);
  return next.lio_listio(mode, requests, count, notice);
}

int sdp_lio_listio64(int mode, aiocb* const* requests, int count, sigevent* notice) {
  return sdp_lio_listio(mode, requests, count, notice);
}

}  // namespace sdp::hooks
