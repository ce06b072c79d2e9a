#include "addon/joins.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "addon/hook_import.h"
#include "addon/join_events.h"
#include "addon/other_addons.h"
#include "addon/rebind.h"
#include "addon/thread_reports.h"
#include "addon/values.h"
#include "fabric/os/socket_address.h"
#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/connect_hook.h"
#include "hooks/host.h"
#include "hooks/libc.h"
#include "hooks/short_connections.h"

constinit const sdp::hooks::Host sdp::hooks::host{.beforeJoin = sdp::addon::restoreImports};

namespace sdp::addon {
namespace {

using sockets::Lock;
using sockets::Process;
using sockets::Stream;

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
  // A preloaded libsdp-net.so leaves this process to the addon, so that it has one engine.
  ioctl(-1, hooks::kStandDown, nullptr);
#define SDP_ESSENTIAL(name, ...) SDP_IMPORT(name, true),
#define SDP_OPTIONAL(name, ...) SDP_IMPORT(name, false),
#define SDP_LIBRARY(...)
  const std::array imports{
      hookOtherAddons(),
#include "hooks/calls.def"
  };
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
    if (!servers_.empty() || reports_) {
      const Lock lock(Process::get()->engine());
      servers_.clear();
      reports_.reset();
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

  Napi::Value listen(Call call) {
    return withPlace(
        call, [&](Process& process, const sockets::Place& place, Transports allowed) -> Napi::Value {
          const auto options = call[4].As<Napi::Object>();
          const uint32_t token = toUint32(options.Get("token"));
          sockets::Server::Plan plan{.place = place,
                                     .allowed = allowed,
                                     .rdma = {.ipv6Only = toBool(options.Get("ipv6Only")),
                                              .backlog = toUint32(options.Get("backlog")),
                                              .credential = toInt(options.Get("credential")),
                                              .shared = toBool(options.Get("shared"))},
                                     .onConnection = [events = events_, token] {
                                       events->onEvent({token, true}, sockets::Event::kConnection,
                                                       join::Transport::kRdma, {});
                                     }};
          const Lock lock(process.engine());
          servers_.try_emplace(token, process, profileOf(call[0]), std::move(plan));
          return {};
        });
  }

  Napi::Value openListener(Call call) {
    sockets::Server::Status status;
    {
      const Lock lock(Process::get()->engine());
      status = serverOf(call[0]).open();
    }
    auto value = Napi::Object::New(call.Env());
    value.Set("onShm", status.onShm);
    value.Set("onRdma", status.onRdma);
    if (status.shmFailure) value.Set("shmFailure", toValue(call.Env(), status.shmFailure));
    if (status.rdmaFailure) value.Set("rdmaFailure", toValue(call.Env(), status.rdmaFailure));
    return value;
  }

  Napi::Value drainListener(Call call) {
    const Lock lock(Process::get()->engine());
    return Napi::Boolean::New(call.Env(), serverOf(call[0]).drain());
  }

  Napi::Value closeListener(Call call) {
    const Lock lock(Process::get()->engine());
    servers_.erase(toUint32(call[0]));
    return {};
  }

  Napi::Value findRoute(Call call) {
    return withPlace(
        call, [&](Process& process, const sockets::Place& place, Transports allowed) -> Napi::Value {
          const Profile& profile = *profileOf(call[0]);
          const bool maySkip =
              allowed.tcp && !profile.fallbackDelayRaised && !profile.directDial && place.path.empty();
          destination_ = maySkip ? &hooks::ShortConnections::to(place.address) : nullptr;
          if (maySkip && destination_->isUsuallyUnannounced()) {
            if (!destination_->isSearchDue(engine::steadyNow()))
              return failures_.valueOf(call.Env(), {Cause::kNoListener, ECONNREFUSED}, true);
          } else if (maySkip && destination_->areUsual()) {
            return Napi::Value::From(call.Env(), static_cast<int>(sockets::Route::kWhenBusy));
          }
          sockets::Route route{};
          const Failure failure = [&] {
            const Lock lock(process.engine());
            return sockets::findRoute(process, profile, allowed, place, route);
          }();
          if (maySkip) destination_->onSearch(failure.cause == Cause::kNoListener, engine::steadyNow());
          return failure ? failures_.valueOf(call.Env(), failure)
                         : Napi::Number::New(call.Env(), static_cast<int>(route));
        });
  }

  Napi::Value expectConnect(Call call) {
    restoreImports();
    expected_.emplace(hooks::ExpectedConnect{
        tracking(call[0], call[1], false), static_cast<sockets::Route>(toUint32(call[2])), toBool(call[3])});
    expected_->tracking.destination = destination_;
    hooks::expectConnect(&*expected_);
    return {};
  }

  Napi::Value joinWhenBusy(Call call) {
    hooks::Tracking later = tracking(call[1], call[2], false);
    later.destination = destination_;
    hooks::follow(toInt(call[0]), std::move(later), static_cast<Cause>(toUint32(call[3])));
    return {};
  }

  Napi::Value connectOutcome(Call call) {
    hooks::expectConnect(nullptr);
    return outcome(call, std::exchange(expected_, std::nullopt)->start);
  }

  Napi::Value answer(Call call) {
    sockets::Server& server = serverOf(call[3]);
    const int fd = toInt(call[0]);
    const bool mayHaveOffer = [&] {
      const Lock lock(Process::get()->engine());
      return server.mayHaveOffer(fd);
    }();
    if (mayHaveOffer) return begin(call, true, [&](Stream& stream) { return stream.answer(server); });
    hooks::follow(fd, tracking(call[1], call[2], true), Cause::kClientUsedTcp);
    return outcome(call, {{Cause::kClientUsedTcp, ECONNREFUSED}, sockets::Outcome::kLater});
  }

  Napi::Value acceptDirect(Call call) {
    return begin(call, true,
                 [&server = serverOf(call[3])](Stream& stream) { return stream.acceptDirect(server); });
  }

  Napi::Value adopt(Call call) {
    return begin(call, false, [sender = toInt(call[3])](Stream& stream) { return stream.adopt(sender); });
  }

  Napi::Value reportToOperators(Call call) {
    Failure failure;
    Process* process = Process::open(failure);
    if (process == nullptr) return {};
    const Lock lock(process->engine());
    reports_.emplace(*process, toUint32(call[0]), [events = events_, token = toUint32(call[1])] {
      events->onEvent({token, false}, sockets::Event::kAsked, join::Transport::kKernel, {});
    });
    return {};
  }

  Napi::Value takeAsker(Call call) {
    const Lock lock(Process::get()->engine());
    return Napi::Number::New(call.Env(),
                             fcntl(reports_ ? reports_->takeAsker().get() : -1, F_DUPFD_CLOEXEC, 3));
  }

  Napi::Value lend(Call call) {
    const Bytes bytes = bytesOf(call[1]);
    const hooks::Access socket(toInt(call[0]));
    if (join::Diversion* joined = socket ? socket->stream().joined() : nullptr) joined->lend(bytes);
    return {};
  }

  Napi::Value joinedInfo(Call call) {
    join::Diversion::Report report;
    {
      const hooks::Access socket(toInt(call[0]));
      const join::Diversion* joined = socket ? socket->stream().joined() : nullptr;
      if (joined == nullptr) return {};
      report = joined->report();
    }
    return toValue(call.Env(), report);
  }

 private:
  using Transports = sockets::Transports;

  Napi::Value outcome(Call call, const Stream::Start& start) {
    if (!start.failure) return Napi::Number::New(call.Env(), static_cast<int>(start.outcome));
    return failures_.valueOf(call.Env(), start.failure, start.outcome == sockets::Outcome::kLater);
  }

  // The arguments are a profile, an address or an absolute path, a port, and the bits of the transports.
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
    const auto allows = [bits = toUint32(call[3])](join::Transport transport) {
      return (bits >> static_cast<int>(transport) & 1U) != 0;
    };
    return action(*process, place,
                  Transports{.shm = allows(join::Transport::kShm),
                             .rdma = allows(join::Transport::kRdma),
                             .tcp = allows(join::Transport::kKernel)});
  }

  sockets::Server& serverOf(const Napi::Value& token) { return servers_.at(toUint32(token)); }

  hooks::Tracking tracking(const Napi::Value& profile, const Napi::Value& token, bool accepted) const {
    hooks::Tracking made{profileOf(profile), threadLoop->loop, events_, {toUint32(token), accepted}};
    made.allowed = made.profile->transports;
    return made;
  }

  // The arguments are a descriptor, a profile and a token.
  Napi::Value begin(Call call, bool accepted, const std::function<Stream::Start(Stream&)>& begin) {
    restoreImports();
    return outcome(call, hooks::track(toInt(call[0]), tracking(call[1], call[2], accepted), begin));
  }

  uv_loop_t* uvLoop_ = nullptr;
  std::shared_ptr<JoinEvents> events_;
  std::optional<hooks::ExpectedConnect> expected_;
  std::map<uint32_t, sockets::Server> servers_;
  std::optional<ThreadReports> reports_;
  FailureValues failures_;
  hooks::ShortConnections* destination_ = nullptr;  // of the latest findRoute()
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
  define("listen", callJoins<&Joins::listen>);
  define("openListener", callJoins<&Joins::openListener>);
  define("drainListener", callJoins<&Joins::drainListener>);
  define("closeListener", callJoins<&Joins::closeListener>);
  define("findRoute", callJoins<&Joins::findRoute>);
  define("acceptDirect", callJoins<&Joins::acceptDirect>);
  define("reportToOperators", callJoins<&Joins::reportToOperators>);
  define("takeAsker", callJoins<&Joins::takeAsker>);
  define("lend", callJoins<&Joins::lend>);
  define("expectConnect", callJoins<&Joins::expectConnect>);
  define("joinWhenBusy", callJoins<&Joins::joinWhenBusy>);
  define("connectOutcome", callJoins<&Joins::connectOutcome>);
  define("answer", callJoins<&Joins::answer>);
  define("adopt", callJoins<&Joins::adopt>);
  define("joinedInfo", callJoins<&Joins::joinedInfo>);
}

}  // namespace sdp::addon
