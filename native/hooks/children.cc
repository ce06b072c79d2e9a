#include "hooks/children.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

#include "fabric/os/unix_socket.h"
#include "hooks/tracked_socket.h"

namespace sdp::hooks {
namespace {

// A child moves descriptors to low numbers before it execs, and must not overwrite this one meanwhile.
constexpr int kChildEndFloor = 128;
// Far longer than any leave. Only a parent that is stopped or dead takes so long.
constexpr int kLongestAnswerMilliseconds = 10'000;

enum class ChildAnswer : uint8_t { kPlain, kSubstituted, kPlaceholder, kNone };

void sendAnswer(const Descriptor& reply, ChildAnswer answer, std::span<const int> descriptors = {}) {
  sendMessage(reply, std::as_bytes(std::span(&answer, 1)), descriptors);
}

struct ChildRequest {
  uint64_t inode = 0;
  int64_t fd = -1;
};

class ChildServer final : public Task, private Poller::Watcher {
 public:
  ChildServer(Stack& stack, Descriptor socket) : Task(stack), socket_(std::move(socket)) {}

  bool start(Poller& poller) {
    const bool watching = poller.watch(socket_.get(), *this);
    if (!watching) retire();
    return watching;
  }

 private:
  void onReadable() override { wake(); }

  void run(Time) override {
    ChildRequest request;
    Received received = receiveMessage(socket_, std::as_writable_bytes(std::span(&request, 1)));
    if (received.size != sizeof request || received.descriptors.empty()) return;
    TrackedSocket* socket = table.find(static_cast<int>(request.fd));
    if (socket == nullptr || socket->inode() != request.inode)
      return answerChild(received.descriptors[0], -1);
    if (socket->stream().direct() != nullptr)
      return sendAnswer(received.descriptors[0], ChildAnswer::kPlaceholder);
    socket->answerWhenLeft(std::move(received.descriptors[0]));
    socket->stream().leave(sockets::Stream::Sharing::kOther);
  }

  Descriptor socket_;
};

constinit Descriptor* childEnd = nullptr;
constinit bool forked = false;

ChildAnswer askParent(int fd) {
  Descriptor reply;
  Descriptor parentsEnd;
  if (!openUnixPair(reply, parentsEnd, SOCK_SEQPACKET)) return ChildAnswer::kNone;
  const ChildRequest request{inodeOf(fd), fd};
  const int passed = parentsEnd.get();
  if (sendMessage(*childEnd, std::as_bytes(std::span(&request, 1)), {&passed, 1})) return ChildAnswer::kNone;
  parentsEnd = {};
  pollfd ready{reply.get(), POLLIN, 0};
  while (poll(&ready, 1, kLongestAnswerMilliseconds) < 0 && errno == EINTR) {
  }
  ChildAnswer answer = ChildAnswer::kNone;
  const Received received = receiveMessage(reply, std::as_writable_bytes(std::span(&answer, 1)));
  if (answer != ChildAnswer::kSubstituted) return answer;
  return !received.descriptors.empty() && replaceDescriptor(fd, received.descriptors[0]) ? answer
                                                                                         : ChildAnswer::kNone;
}

}  // namespace

Failure serveChildren(sockets::Process& process) {
  if (childEnd != nullptr) return {};
  Descriptor own;
  Descriptor childs;
  if (!openUnixPair(own, childs, SOCK_SEQPACKET)) return {Cause::kDescriptors, errno};
  if (Descriptor higher(fcntl(childs.get(), F_DUPFD_CLOEXEC, kChildEndFloor)); higher)
    childs = std::move(higher);
  if (!process.engine().stack().create<ChildServer>(std::move(own)).start(process.engine().control()))
    return {Cause::kSystem, errno, "epoll_ctl failed"};
  childEnd = new Descriptor(std::move(childs));
  // The child reads nothing but the table, whose entries change atomically, so the fork needs no lock.
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return {};
}

void answerChild(const Descriptor& reply, int substitute) {
  substitute < 0 ? sendAnswer(reply, ChildAnswer::kPlain)
                 : sendAnswer(reply, ChildAnswer::kSubstituted, {&substitute, 1});
}

bool isForkedChild() { return forked; }

bool takeFromParent(int fd) {
  table.set(fd, nullptr);
  const ChildAnswer answer = askParent(fd);
  // Bytes may be missing from the socket, so it must not pass for a whole stream.
  if (answer == ChildAnswer::kNone) sockets::OsSocket(fd).reset();
  return answer != ChildAnswer::kPlaceholder;
}

}  // namespace sdp::hooks
