#include "addon/joins.h"

#include "addon/join_events.h"
#include "addon/rebind.h"
#include "addon/values.h"
#include "fabric/os/socket_address.h"
#include "hooks/connect_hook.h"
#include "hooks/libc.h"
#include "socket/announcement.h"

namespace sdp::addon {
namespace {

using sockets::Lock;
using sockets::Process;

class UvLoop final : public hooks::EventLoop {
 public:
  explicit UvLoop(uv_loop_t* loop) : EventLoop(uv_backend_fd(loop)), loop_(loop) {}

 private:
  // These fields are part of libuv's ABI, which has not changed throughout version 1.
  uint32_t interestIn(int fd) const override {
    const uv__io_t* watcher = static_cast<unsigned>(fd) < loop_->nwatchers ? loop_->watchers[fd] : nullptr;
    return watcher != nullptr ? watcher->pevents : 0;
  }

  uv_loop_t* loop_;
};

// A test runner may load the addon several times in one thread, and those loads share its loop.
struct ThreadLoop {
  std::shared_ptr<UvLoop> loop;
  int users = 0;
};
constinit thread_local ThreadLoop* threadLoop = nullptr;

Failure installHooks() {
  std::vector<Import> imports;
  for (const auto list :
       {hooks::transferHooks, hooks::descriptorHooks, hooks::waitHooks, hooks::connectHooks}) {
    for (const hooks::Hook& hook : list())
      imports.push_back({hook.name, hook.replacement, hook.next, hook.essential});
  }
  const std::array anchors{reinterpret_cast<const void*>(&uv_run),
                           reinterpret_cast<const void*>(&napi_create_function)};
  return rebindImports(imports, anchors);
}

// One load of the addon, in one thread.
class Joins {
 public:
  using Call = const Napi::CallbackInfo&;

  explicit Joins(Napi::Env env) {
    napi_get_uv_event_loop(env, &uvLoop_);
    if (threadLoop == nullptr) threadLoop = new ThreadLoop{std::make_shared<UvLoop>(uvLoop_)};
    threadLoop->users++;
  }
  Joins(const Joins&) = delete;
  Joins& operator=(const Joins&) = delete;

  ~Joins() {
    hooks::expectConnect(nullptr);
    if (events_) events_->close();
    for (const auto& [id, announcement] : announcements_) {
      const Lock lock(Process::get()->engine());
      announcement->withdraw();
    }
    if (--threadLoop->users > 0) return;
    threadLoop->loop->detach();
    delete std::exchange(threadLoop, nullptr);
  }

  uv_loop_t* uvLoop() const { return uvLoop_; }

  Napi::Value startJoins(Call call) {
    if (const Failure failure = installHooks()) return toValue(call.Env(), failure);
    if (events_) events_->close();
    events_ = std::make_shared<JoinEvents>(uvLoop_, call[0].As<Napi::Function>());
    return {};
  }

  Napi::Value pollJoins(Call) {
    if (Process* process = Process::get()) {
      const Lock lock(process->engine());
      process->engine().pollControl();
    }
    events_->deliver();
    return {};
  }

  Napi::Value setSpin(Call call) {
    threadLoop->loop->setSpin(Time(toUint32(call[0])));
    return {};
  }

  Napi::Value announce(Call call) {
    return withPlace(
        call, [&](Process& process, const Profile& profile, sockets::Place place) -> Napi::Value {
          Failure failure;
          {
            const Lock lock(process.engine());
            auto& announcement = process.engine().stack().create<sockets::Announcement>(
                process, profile.directory, std::move(place));
            failure = announcement.start();
            failure ? announcement.withdraw() : void(announcements_[++lastAnnouncement_] = &announcement);
          }
          return failure ? toValue(call.Env(), failure) : Napi::Number::New(call.Env(), lastAnnouncement_);
        });
  }

  Napi::Value withdraw(Call call) {
    if (auto entry = announcements_.extract(toUint32(call[0]))) {
      const Lock lock(Process::get()->engine());
      entry.mapped()->withdraw();
    }
    return {};
  }

  Napi::Value findAnnouncement(Call call) {
    return withPlace(call, [&](Process& process, const Profile& profile, const sockets::Place& place) {
      const Failure failure = sockets::findAnnouncement(process, profile, place);
      return failure ? toValue(call.Env(), failure) : Napi::Value();
    });
  }

  Napi::Value expectConnect(Call call) {
    expected_.emplace(hooks::ExpectedConnect{tracking(call[0], call[1], false), toBool(call[2])});
    hooks::expectConnect(&*expected_);
    return {};
  }

  Napi::Value connectOutcome(Call call) {
    hooks::expectConnect(nullptr);
    const hooks::ExpectedConnect expected = *std::exchange(expected_, std::nullopt);
    return outcome(call, expected.failure, expected.worthWaiting);
  }

  Napi::Value answer(Call call) { return outcome(call, begin(call, &sockets::Stream::answer, true), true); }

  Napi::Value adopt(Call call) {
    const pid_t sender = call[3].As<Napi::Number>().Int32Value();
    const auto start = [sender](sockets::Stream& stream) { return stream.adopt(sender); };
    return outcome(call, begin(call, start, false), false);
  }

  Napi::Value joinedInfo(Call call) {
    ConnectionReport report;
    {
      const hooks::Access socket(call[0].As<Napi::Number>().Int32Value());
      const join::JoinedStream* joined = socket ? socket->stream().joined() : nullptr;
      if (joined == nullptr) return {};
      report.info = joined->info();
    }
    return toValue(call.Env(), report);
  }

 private:
  // As JoinOutcome of lib/platform/joins.ts.
  enum class Outcome : uint8_t { kWaiting = 1, kOffered };

  static Napi::Value outcome(Call call, const Failure& failure, bool worthWaiting) {
    if (failure) return toValue(call.Env(), failure);
    return Napi::Number::New(call.Env(),
                             static_cast<int>(worthWaiting ? Outcome::kWaiting : Outcome::kOffered));
  }

  // The arguments are a profile, an address or an absolute path, and a port.
  template <typename Action>
  static Napi::Value withPlace(Call call, Action action) {
    sockets::Place place{.path = call[1].As<Napi::String>().Utf8Value()};
    if (!place.path.starts_with('/')) {
      const std::optional<Address> address = parseAddress(place.path, toUint32(call[2]));
      if (!address) return toValue(call.Env(), Failure{Cause::kNoRoute, EINVAL});
      place = {*address};
    }
    Failure failure;
    Process* process = Process::open(failure);
    if (process == nullptr) return toValue(call.Env(), failure);
    return action(*process, *profileOf(call[0]), std::move(place));
  }

  hooks::Tracking tracking(const Napi::Value& profile, const Napi::Value& token, bool accepted) const {
    restoreImports();
    return {profileOf(profile), threadLoop->loop, events_, {toUint32(token), accepted}};
  }

  // The arguments are a descriptor, a profile and a token.
  Failure begin(Call call, const std::function<Failure(sockets::Stream&)>& start, bool accepted) const {
    Failure failure;
    Process* process = Process::open(failure);
    if (process == nullptr) return failure;
    const int fd = call[0].As<Napi::Number>().Int32Value();
    hooks::Tracking details = tracking(call[1], call[2], accepted);
    const Lock lock(process->engine());
    hooks::TrackedSocket* socket = hooks::TrackedSocket::create(*process, fd, std::move(details), failure);
    return socket != nullptr ? start(socket->stream()) : failure;
  }

  uv_loop_t* uvLoop_ = nullptr;
  std::shared_ptr<JoinEvents> events_;
  std::optional<hooks::ExpectedConnect> expected_;
  std::map<uint32_t, sockets::Announcement*> announcements_;
  uint32_t lastAnnouncement_ = 0;
};

template <Napi::Value (Joins::*kMethod)(Joins::Call)>
Napi::Value callJoins(Joins::Call call) {
  return (static_cast<Joins*>(call.Data())->*kMethod)(call);
}

void endJoins(napi_async_cleanup_hook_handle hook, void* data) {
  auto* joins = static_cast<Joins*>(data);
  uv_loop_t* loop = joins->uvLoop();
  delete joins;
  // A worker's loop must outlast the handle that has just been closed.
  inClosingPhase(loop, [hook] { napi_remove_async_cleanup_hook(hook); });
}

}  // namespace

void defineJoins(Napi::Object& exports) {
  const Napi::Env env = exports.Env();
  auto* joins = new Joins(env);
  napi_add_async_cleanup_hook(env, endJoins, joins, nullptr);
  const auto define = [&](const char* name, Napi::Value (*function)(Joins::Call)) {
    exports.Set(name, Napi::Function::New(env, function, name, joins));
  };
  define("startJoins", callJoins<&Joins::startJoins>);
  define("pollJoins", callJoins<&Joins::pollJoins>);
  define("setSpin", callJoins<&Joins::setSpin>);
  define("announce", callJoins<&Joins::announce>);
  define("withdraw", callJoins<&Joins::withdraw>);
  define("findAnnouncement", callJoins<&Joins::findAnnouncement>);
  define("expectConnect", callJoins<&Joins::expectConnect>);
  define("connectOutcome", callJoins<&Joins::connectOutcome>);
  define("answer", callJoins<&Joins::answer>);
  define("adopt", callJoins<&Joins::adopt>);
  define("joinedInfo", callJoins<&Joins::joinedInfo>);
}

sockets::EngineCounters joinCounters() {
  Process* process = Process::get();
  if (process == nullptr) return {};
  const Lock lock(process->engine());
  const auto [spinHits, spinMisses, wakeUps] = process->engine().waitCounters();
  return {.protocol = process->engine().stack().counters(), .waits = {spinHits, spinMisses, wakeUps}};
}

}  // namespace sdp::addon
