#include "fuzz/kernel/fake_kernel.h"

#include <poll.h>
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "fabric/shm/layout.h"
#include "support/require.h"

namespace sdp::testing::fake {
namespace {

// What the kernel counts for a message, beside its bytes.
constexpr size_t kOverhead = 512;

// A large allocation is a system call under ASan, so pages are used again.
std::vector<std::byte*>& freePages(size_t size) {
  static auto& bySize = *new std::map<size_t, std::vector<std::byte*>>;
  return bySize[size];
}

size_t pagesFor(size_t size) { return std::max<size_t>(std::bit_ceil(size), 4096); }

// The bytes before the blocks, if a file of this size can be a first segment.
size_t fieldsIn(size_t size) {
  for (shm::Layout layout; layout.scale <= shm::Layout::kMaxScale; layout.scale++) {
    if (layout.segmentSize() == size) return layout.blocksOffset();
  }
  return 0;
}

}  // namespace

Kernel& kernel() {
  static auto& instance = *new Kernel;
  return instance;
}

int Kernel::add(Shared file) {
  auto place = std::ranges::find(descriptors, nullptr);
  if (place == descriptors.end()) place = descriptors.emplace(place);
  *place = std::move(file);
  return kFirstDescriptor + static_cast<int>(place - descriptors.begin());
}

const Shared& Kernel::find(int fd) const {
  static const Shared none;
  const size_t index = fd - kFirstDescriptor;
  return InUse::isOn && index < descriptors.size() ? descriptors[index] : none;
}

size_t Kernel::held() const {
  return descriptors.size() - std::ranges::count(descriptors, nullptr) + mappings.size();
}

void Kernel::collectGarbage() {
  std::list<Message> garbage;
  for (const auto& [inode, file] : byInode) {
    if (!file->queue.empty()) garbage.splice(garbage.end(), file->queue);
  }
}

File::File(Kind kind) : kind(kind), owner(kernel().user), inode(++kernel().lastInode) {
  if (kind == Kind::kSocket) kernel().byInode[inode] = this;
}

File::~File() {
  require(kind != Kind::kSlow || kernel().mayWait || kernel().user != Kernel::kOwnUser,
          "nothing waits for a stranger's descriptor to close");
  if (kind == Kind::kSocket) kernel().byInode.erase(inode);
  if (!name.empty()) kernel().names.erase(name);
  if (pages != nullptr) {
    ASAN_POISON_MEMORY_REGION(pages, std::min<size_t>(size, shm::Layout{}.blocksOffset()));
    ASAN_UNPOISON_MEMORY_REGION(pages + size, pagesFor(size) - size);
    freePages(pagesFor(size)).push_back(pages);
  }
  if (peer == nullptr) return;
  if (!queue.empty()) peer->error = ECONNRESET;
  shutDown(true);
  peer->peer = nullptr;
}

uint32_t File::events() const {
  if (kind == Kind::kEpoll) {
    const auto isReady = [](const Watch& watch) {
      const Shared& file = kernel().find(watch.fd);
      return (file->events() & (watch.event.events | POLLHUP | POLLERR)) != 0 &&
             watch.changesSeen != file->changes;
    };
    return std::ranges::any_of(watches, isReady) ? POLLIN : 0;
  }
  uint32_t events = queue.empty() && backlog.empty() ? 0 : POLLIN;
  if (readsShut) events |= POLLIN | POLLRDHUP | (writesShut ? POLLHUP : 0);
  if (error != 0) events |= POLLERR;
  if (wasConnected && (peer == nullptr || peer->queued < sendBuffer)) events |= POLLOUT;
  return events;
}

void File::connect(File& other) {
  peer = &other;
  peerOwner = other.owner;
  wasConnected = true;
}

int64_t File::send(Message message) {
  if (!wasConnected) return -ENOTCONN;
  if (writesShut || peer == nullptr) return -EPIPE;
  if (type == SOCK_STREAM && message.bytes.empty()) return 0;
  if (peer->queued >= sendBuffer) return -EAGAIN;
  if (type == SOCK_STREAM) message.bytes.resize(std::min(message.bytes.size(), sendBuffer - peer->queued));
  peer->queued += message.bytes.size() + kOverhead;
  peer->changes++;
  return std::ssize(peer->queue.emplace_back(std::move(message)).bytes);
}

int64_t File::receive(std::span<uint8_t> out, bool peeks, std::vector<Shared>& files) {
  if (error != 0 && (queue.empty() || type != SOCK_STREAM)) return -std::exchange(error, 0);
  if (queue.empty()) return readsShut ? 0 : -EAGAIN;
  size_t done = 0;
  for (auto message = queue.begin(); message != queue.end();) {
    const size_t count = std::min(out.size() - done, message->bytes.size() - message->taken);
    std::copy_n(message->bytes.data() + message->taken, count, out.data() + done);
    done += count;
    files = peeks ? message->files : std::move(message->files);
    if (!peeks) message->taken = type == SOCK_STREAM ? message->taken + count : message->bytes.size();
    const bool isOver = !peeks && message->taken == message->bytes.size();
    if (isOver) queued -= message->bytes.size() + kOverhead;
    message = isOver ? queue.erase(message) : std::next(message);
    if (type != SOCK_STREAM || done == out.size() || !files.empty()) break;
  }
  if (peer != nullptr && !peeks) peer->changes++;
  return static_cast<int64_t>(done);
}

void File::shutDown(bool reads) {
  writesShut = true;
  readsShut = readsShut || reads;
  changes++;
  if (peer == nullptr) return;
  peer->readsShut = true;
  peer->writesShut = peer->writesShut || reads;
  peer->changes++;
}

// Only a first segment's header must begin as zeros.
std::span<std::byte> File::map() {
  if (pages != nullptr) return {pages, size};
  std::vector<std::byte*>& spare = freePages(pagesFor(size));
  if (spare.empty()) spare.push_back(new (std::align_val_t{4096}) std::byte[pagesFor(size)]());
  pages = spare.back();
  spare.pop_back();
  ASAN_UNPOISON_MEMORY_REGION(pages, std::min<size_t>(pagesFor(size), shm::Layout{}.blocksOffset()));
  ASAN_POISON_MEMORY_REGION(pages + size, pagesFor(size) - size);
  std::memset(pages, 0, fieldsIn(size));
  return {pages, size};
}

}  // namespace sdp::testing::fake
