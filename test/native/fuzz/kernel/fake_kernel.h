// Unix sockets, epoll and shared memory in user space, since real ones cost a fuzzer nine tenths of its time.
// The linker's --wrap puts fake_calls.cc in place of libc.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace sdp::testing::fake {

struct File;
using Shared = std::shared_ptr<File>;

struct Message {
  std::vector<uint8_t> bytes;
  size_t taken = 0;
  std::vector<Shared> files{};
};

struct Watch {
  int fd;
  epoll_event event;
  uint64_t changesSeen = 0;
};

struct File {
  // kSlow is one whose last close would wait for as long as its maker likes.
  enum class Kind : uint8_t { kSocket, kNetlink, kEpoll, kEvent, kMemory, kPath, kSlow };

  explicit File(Kind kind);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  uint32_t events() const;
  void connect(File& other);
  // These have the results of their system calls, with a negative errno.
  int64_t send(Message message);
  int64_t receive(std::span<uint8_t> out, bool peeks, std::vector<Shared>& files);
  void shutDown(bool reads);
  std::span<std::byte> map();

  Kind kind;
  uint32_t owner;
  uint64_t inode;  // of its target, for kPath
  uint64_t changes = 1;

  int type = SOCK_STREAM;
  File* peer = nullptr;
  uint32_t peerOwner = 0;
  std::list<Message> queue;
  size_t queued = 0;
  size_t sendBuffer = 100'000;
  std::list<Shared> backlog;
  std::string name;
  int error = 0;
  bool listens = false;
  bool wasConnected = false;
  bool readsShut = false;
  bool writesShut = false;
  bool passesCredentials = false;

  std::vector<Watch> watches;

  size_t size = 0;
  int seals = 0;
  std::byte* pages = nullptr;
};

struct Kernel {
  static constexpr int kFirstDescriptor = 100;
  static constexpr uint32_t kOwnUser = 1000;

  int add(Shared file);
  int add(File::Kind kind) { return add(std::make_shared<File>(kind)); }
  // Null for a real descriptor.
  const Shared& find(int fd) const;
  size_t held() const;
  // Frees what closed sockets keep alive in each other's queues. No open one may have a message.
  void collectGarbage();

  std::vector<Shared> descriptors;
  std::map<std::string, File*> names;
  std::multimap<void*, Shared> mappings;
  // The writable ones, each of which begins with a shm::Shared.
  std::vector<std::byte*> firstSegments;
  std::map<uint64_t, File*> byInode;
  std::chrono::nanoseconds now = std::chrono::hours(1);
  uint64_t lastInode = 0;
  uint32_t user = kOwnUser;  // who makes the calls
  bool mayWait = false;      // the calls come from a thread that nothing else waits for
};

Kernel& kernel();

// While one lives, this thread's calls go to the fake.
struct InUse {
  InUse() { isOn = true; }
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;
  ~InUse() { isOn = false; }

  static inline thread_local bool isOn = false;
};

}  // namespace sdp::testing::fake
