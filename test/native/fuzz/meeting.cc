// Offers, claims and the joins that follow, in one process, among other users who visit and take its names,
// hold the other ends of its connections, and send whatever they like.
#include <fcntl.h>

#include <deque>

#include "fuzz/forgery.h"
#include "fuzz/kernel/fake_kernel.h"
#include "socket/limits.h"
#include "socket/stream.h"
#include "support/pattern.h"
#include "support/require.h"

using namespace sdp;
using namespace sdp::sockets;
using namespace sdp::testing;
using namespace std::chrono_literals;
using fake::kernel;

namespace {

constexpr uint32_t kAllowedUser = 2000;
constexpr uint32_t kUnknownUser = 3000;

// It lasts from one input to the next, as it does in a program.
struct Program {
  Program() {
    Options options;
    options.allowUsers = {{kAllowedUser, ""}};
    limits().set(options);
    profile = std::make_shared<const Profile>(makeProfile(options));
    const Lock lock(process.engine());
    require(!process.engine().startThread(), "the thread starts");
    server.emplace(process, profile, Server::Plan{.place = place, .allowed = {.shm = true, .tcp = true}});
    require(server->open().onShm, "the server is announced");
  }

  // What the background thread and the program's wait do.
  void pass(Time time) {
    engine::ProcessEngine& engine = process.engine();
    kernel().now += time;
    const Lock lock(engine);
    if (time >= 1s) engine.links().trim();
    for (int round = 0;
         round < 2 || engine.stack().ready() || kernel().find(engine.control().descriptor())->events() != 0;
         round++) {
      require(round < 1000, "no loop spins");
      engine.links().doorbells().dispatch();
      engine.pollControl();
      engine.stack().run(engine::steadyNow());
    }
  }

  Failure failure;
  Process& process = *Process::open(failure);
  Place place{.path = "/"};
  std::shared_ptr<const Profile> profile;
  std::optional<Server> server;
};

// One end of a connection. It is plain whenever it has no stream.
struct End final : Stream::Owner {
  End(Program& program, Descriptor own) : program(program), socket(std::move(own)), plain(socket.get()) {}

  void begin(bool accepts) {
    if (!socket || std::exchange(hasBegun, true)) return;
    stream = &program.process.engine().stack().create<Stream>(program.process, socket.get(), program.profile,
                                                              *this);
    const Stream::Start start =
        accepts ? stream->answer(*program.server) : stream->beforeConnect({program.place, Route::kShm});
    if (start.failure) stream->finish();
  }

  void write(size_t size) {
    const iovec piece = toIovec(pattern(written, size));
    Gather bytes({&piece, 1});
    written += std::max<int64_t>(stream != nullptr ? stream->write(bytes) : plain.send(bytes), 0);
  }

  void readAll() {
    static std::array<std::byte, 8192> buffer;
    for (int64_t count = 0; (count = stream != nullptr ? stream->read(buffer) : plain.receive(buffer)) > 0;
         read += count)
      isIntact = isIntact && matchesPattern(read, std::span(buffer).first(count));
  }

  void close() {
    if (stream != nullptr) stream->close();
    socket = {};
  }

  void onEvent(Event event, join::Transport, const Failure&) override {
    hasJoined = hasJoined || event == Event::kJoined;
  }
  void onReadinessChanged() override {}
  bool substitute(const Descriptor&) override { return false; }
  void onLeft() override {}
  void onFinished() override { stream = nullptr; }

  Program& program;
  Descriptor socket;
  OsSocket plain;
  Stream* stream = nullptr;
  End* peer = nullptr;  // unless that is the stranger's
  uint64_t written = 0;
  uint64_t read = 0;
  bool hasBegun = false;
  bool hasJoined = false;
  bool isIntact = true;
};

class Stranger {
 public:
  explicit Stranger(uint32_t uid) : uid_(uid) {}
  Stranger(const Stranger&) = delete;
  Stranger& operator=(const Stranger&) = delete;
  ~Stranger() {
    act([&] { sockets_.clear(), heard_.clear(), name_ = {}, held_ = {}; });
  }

  void act(auto action) {
    kernel().user = uid_;
    action();
    kernel().user = fake::Kernel::kOwnUser;
  }

  void hold(Descriptor end) {
    fake::File& file = *kernel().find(end.get());
    file.owner = file.peer->peerOwner = uid_;
    held_ = std::move(end);
    hasHeld_ = true;
  }

  void play(Input& input, const End& target) {
    const uint64_t inode = inodeOf(input.flag() ? target.socket.get() : held_.get());
    switch (input.take() % 8) {
      case 0: connectTo(sockets_.emplace_back(socket(AF_UNIX, SOCK_SEQPACKET, 0)), offerName(inode)); return;
      case 1:
        name_ = Descriptor(socket(AF_UNIX, SOCK_SEQPACKET, 0));
        return void(listenOn(name_, offerName(inode), 4));
      case 2: return sockets_.empty() ? void() : sockets_.pop_front();
      default: return hear(), send(input);
    }
  }

  void hear() {
    if (Descriptor visitor(name_ ? accept4(name_.get(), nullptr, nullptr, 0) : -1); visitor)
      sockets_.push_back(std::move(visitor));
    for (const Descriptor& socket : sockets_) {
      shm::ControlMessage message;
      Received received = receiveMessage(socket, std::as_writable_bytes(std::span(&message, 1)));
      if (received.size <= 0 || kernel().find(socket.get())->peerOwner == uid_) continue;
      require(hasHeld_, "a user who holds no end hears nothing");
      require(uid_ == kAllowedUser || message.type == shm::ControlMessage::Type::kRefusal,
              "a user who isn't allowed is only refused");
      if (message.type == shm::ControlMessage::Type::kClaim) ticket_ = message.value;
      for (Descriptor& each : received.descriptors) heard_.push_back(std::move(each));
    }
  }

 private:
  Descriptor anyDescriptor(Input& input) {
    Descriptor made;
    switch (input.take() % 6) {
      case 0: return Counterpart{}.makeProof(held_.get(), made), std::move(made);
      case 1: return forgeSegment(input);
      case 2: return openUnixPair(made, heard_.emplace_back(), SOCK_SEQPACKET), std::move(made);
      case 3: return Descriptor(kernel().add(fake::File::Kind::kSlow));
      default:
        return Descriptor(
            heard_.empty() ? -1 : fcntl(heard_[input.take() % heard_.size()].get(), F_DUPFD_CLOEXEC, 0));
    }
  }

  // On its latest socket, or on one that it was sent.
  void send(Input& input) {
    const std::vector<std::byte> message = forgeMessage(input, ticket_);
    fake::Message whole{{reinterpret_cast<const uint8_t*>(message.data()),
                         reinterpret_cast<const uint8_t*>(message.data() + message.size())}};
    for (int count = input.pick({1, 2, 0, 6}); count > 0; count--) {
      const Descriptor each = anyDescriptor(input);
      const fake::Shared& file = kernel().find(each.get());
      if (file) whole.files.push_back(file);
    }
    const std::deque<Descriptor>& choices = input.take() % 4 == 1 ? heard_ : sockets_;
    if (!choices.empty()) kernel().find(choices.back().get())->send(std::move(whole));
  }

  uint32_t uid_;
  Descriptor held_;
  Descriptor name_;
  std::deque<Descriptor> sockets_;
  std::deque<Descriptor> heard_;
  uint64_t ticket_ = 1;
  bool hasHeld_ = false;
};

void connect(Input& input, Program& program, std::deque<End>& ends, Stranger& stranger) {
  Descriptor own;
  Descriptor other;
  openUnixPair(own, other);
  End& first = ends.emplace_back(program, std::move(own));
  if (input.flag()) return stranger.hold(std::move(other));
  first.peer = &ends.emplace_back(program, std::move(other));
  first.peer->peer = &first;
}

void act(Input& input, End& end) {
  const Lock lock(end.program.process.engine());
  const uint8_t choice = input.take() % 8;
  // A Unix socket can join only if the hooks have seen all that it carried.
  end.begin(choice % 2 == 1);
  if (!end.socket) return;
  if (choice == 2 || choice == 3) end.write(input.pick({1, 3000}));
  if (choice == 4 || choice == 5) end.readAll();
  if (choice == 6 && end.stream != nullptr) end.stream->giveWay();
  if (choice == 7 && end.peer == nullptr) end.close();
}

void play(Input& input, Program& program) {
  std::deque<End> ends;
  std::optional<Stranger> stranger(std::in_place, input.pick({kAllowedUser, kUnknownUser}));
  connect(input, program, ends, *stranger);
  for (int steps = 0; steps < 40 && !input.empty(); steps++) {
    End& end = ends[input.take() % ends.size()];
    switch (input.take() % 8) {
      case 0: ends.size() < kMostConnections ? connect(input, program, ends, *stranger) : void(); break;
      case 1:
      case 2: program.pass(input.pick<Time>({0s, 0s, 30ms, 61s})); break;
      case 3:
      case 4: act(input, end); break;
      default: stranger->act([&] { stranger->play(input, end); });
    }
  }
  program.pass(0s);
  stranger->act([&] { stranger->hear(); });
  for (End& end : ends) {
    const Lock lock(program.process.engine());
    if (end.peer == nullptr) continue;
    end.readAll();
    require(end.isIntact && end.read == end.peer->written,
            "a connection that no stranger holds carries every byte");
  }
  for (End& end : ends) Lock(program.process.engine()), end.close();
  stranger.reset();
  for (program.pass(61s); program.process.engine().links().needsTrim();) program.pass(61s);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const fake::InUse inUse;
  static auto& program = *new Program;
  // It opens a netlink socket for good, at its first need.
  static const size_t heldAtRest = kernel().held() + 1;
  Input input(data, size);
  play(input, program);
  Stranger(kUnknownUser).act([] { kernel().collectGarbage(); });
  require(kernel().held() <= heldAtRest && limits().budget.bytes == 0,
          "every descriptor and mapping comes back");
  require(program.process.meetings().empty(), "every meeting gives its room back");
  return 0;
}
