// Stands for native/addon/joins.cc where there is no Node. It is linked with the rest of a release's objects.
#include "module.h"

#include <semaphore.h>
#include <unistd.h>

#include <cstdio>

#include "addon/rebind.h"
#include "fabric/os/socket_address.h"
#include "hooks/connect_hook.h"
#include "hooks/libc.h"
#include "socket/server.h"

namespace {

using namespace sdp;

void check(const Failure& failure) {
  if (!failure) return;
  std::fprintf(stderr, "cause %d, errno %d: %s\n", static_cast<int>(failure.cause), failure.error,
               failure.detail.c_str());
  _exit(1);
}

class Loop final : public hooks::EventLoop {
 public:
  Loop(int epoll, uint32_t (*interest)(int)) : EventLoop(epoll), interest_(interest) {}

 private:
  uint32_t interestIn(int fd) const override { return interest_(fd); }

  uint32_t (*interest_)(int);
};

sem_t joined;

struct JoinObserver final : hooks::Observer {
  void onEvent(Label, sockets::Event event, join::Transport, const Failure& why) override {
    if (event == sockets::Event::kDeclined) check(why);
    if (event == sockets::Event::kJoined) sem_post(&joined);
  }
};

sockets::Process* process;
hooks::Tracking* tracking;
sockets::Server* server;

sockets::Place loopback(uint16_t port) { return {*parseAddress("127.0.0.1", port)}; }

}  // namespace

void installHooks(int epoll, uint32_t (*interestIn)(int)) {
  std::vector<addon::Import> imports;
  for (const auto list : {hooks::transferHooks, hooks::descriptorHooks, hooks::waitHooks, hooks::connectHooks,
                          hooks::optionHooks, hooks::exitHooks}) {
    for (const hooks::Hook& hook : list())
      imports.push_back({hook.name, hook.replacement, hook.next, hook.essential});
  }
  check(addon::rebindImports(imports, {}));
  Failure failure;
  process = sockets::Process::open(failure);
  check(failure);
  sem_init(&joined, 0, 0);
  tracking = new hooks::Tracking{std::make_shared<sockets::Profile>(sockets::makeProfile({})),
                                 std::make_shared<Loop>(epoll, interestIn),
                                 std::make_shared<JoinObserver>(),
                                 {}};
}

void announce(uint16_t port) {
  const sockets::Lock lock(process->engine());
  server =
      new sockets::Server(*process, tracking->profile, {.place = loopback(port), .allowed = {.shm = true}});
  check(server->open().shmFailure);
}

void expectConnect(uint16_t port) {
  check(sockets::findAnnouncement(*process, *tracking->profile, loopback(port)));
  hooks::expectConnect(new hooks::ExpectedConnect{*tracking, sockets::Route::kShm, true});
}

void answer(int fd) {
  const sockets::Lock lock(process->engine());
  Failure failure;
  hooks::TrackedSocket* socket = hooks::TrackedSocket::create(*process, fd, *tracking, failure);
  check(socket != nullptr ? socket->stream().answer(*server).failure : failure);
}

void awaitJoin() {
  while (sem_wait(&joined) != 0) {
  }
}
