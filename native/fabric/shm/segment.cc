#include "fabric/shm/segment.h"

#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <mutex>

#include "fabric/shm/layout.h"

namespace sdp::shm {

// What the handler knows of a segment. It can take no lock, so records are reused and never freed.
struct Segment::Record {
  std::atomic<std::byte*> start = nullptr;  // null while the record is free
  std::byte* scratch = nullptr;
  std::atomic<bool>* faulted = nullptr;
  Record* next = nullptr;
  Record* nextFree = nullptr;
};

namespace {

std::atomic<Segment::Record*> records = nullptr;
struct sigaction previousAction;

std::mutex mutex;  // for adding records, and for these two
Segment::Record* freeRecords = nullptr;
std::byte* scratch = nullptr;  // a segment's worth for each Use

bool replaceSegmentAt(const void* address) {
  for (const Segment::Record* record = records; record != nullptr; record = record->next) {
    std::byte* start = record->start;
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (start == nullptr || offset >= kSegmentSize) continue;
    *record->faulted = true;
    // With an old size of 0, this maps the same pages a second time. Unlike new memory, that needs no commit
    // charge, which is just what has run out. Replacing all of the segment adds no mapping either.
    return mremap(record->scratch, 0, kSegmentSize, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED;
  }
  return false;
}

void onBusError(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const bool replaced = info->si_code == BUS_ADRERR && replaceSegmentAt(info->si_addr);
  errno = error;
  if (replaced) return;
  if (previousAction.sa_handler != SIG_DFL && previousAction.sa_handler != SIG_IGN) {
    if ((previousAction.sa_flags & SA_SIGINFO) != 0)
      return previousAction.sa_sigaction(signal, info, context);
    return previousAction.sa_handler(signal);
  }
  const bool sentByProcess = info->si_code <= 0;
  if (previousAction.sa_handler == SIG_IGN && sentByProcess) return;
  std::signal(signal, SIG_DFL);
  raise(signal);
}

bool installHandler() {
  // Shared anonymous memory is charged in full when it is made, and takes no pages until it is touched.
  void* memory =
      mmap(nullptr, size_t{2} * kSegmentSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  madvise(memory, size_t{2} * kSegmentSize, MADV_DONTDUMP);
  scratch = static_cast<std::byte*>(memory);
  struct sigaction action{};
  action.sa_sigaction = onBusError;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaction(SIGBUS, &action, &previousAction);
  return true;
}

}  // namespace

std::unique_ptr<Segment> Segment::map(int file, uint64_t offset, Use use, std::atomic<bool>& faulted) {
  const std::lock_guard lock(mutex);
  if (scratch == nullptr && !installHandler()) return nullptr;
  void* memory =
      mmap(nullptr, kSegmentSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(offset));
  if (memory == MAP_FAILED) return nullptr;
  // A core dump would fill in every hole.
  madvise(memory, kSegmentSize, MADV_DONTDUMP);

  if (freeRecords == nullptr) records = freeRecords = new Record{.next = records};
  Record& record = *freeRecords;
  freeRecords = record.nextFree;
  record.scratch = scratch + static_cast<size_t>(use) * kSegmentSize;
  record.faulted = &faulted;
  record.start = static_cast<std::byte*>(memory);
  return std::unique_ptr<Segment>(new Segment(record.start, record));
}

Segment::~Segment() {
  const std::lock_guard lock(mutex);
  record_.start = nullptr;
  record_.nextFree = freeRecords;
  freeRecords = &record_;
  munmap(data_, kSegmentSize);
}

}  // namespace sdp::shm
