#pragma once

#include "socket/names.h"
#include "socket/process.h"
#include "socket/profile.h"

namespace sdp::sockets {

// Whether clients of `place` go through the shared directory, since it is not in this network namespace.
bool isThroughDirectory(const Profile& profile, const Place& place);
// Nothing if a listener has announced itself there. `probe` is a connected Unix socket.
Failure findAnnouncement(const Descriptor& probe, const Profile& profile, const Place& place);

// Tells clients that a listener has sdp-net, so that an offer is worth making. It is only a hint.
//
// Several listeners may share a port. One holds its name and another the name's spare, so that the port is
// still announced at the moment when either goes. The others connect to both and wait in their backlogs,
// which costs the holders nothing. When a holder goes, the kernel resets them, and they race for its place.
class Announcement final : public Task, private Poller::Watcher {
 public:
  Announcement(Stack& stack, Process& process, std::string directory, Place place);
  ~Announcement() override { clear(); }

  // Withdraw it if this fails.
  Failure start();
  void withdraw();

 private:
  struct Name {
    HeldName held;
    std::vector<Descriptor> waiting;
  };

  void onReadable() override { wake(); }
  void run(Time now) override;
  bool followAddressChanges();
  void listNames();
  Failure contend(const std::string& text, Name& name);
  void stopWaiting(Name& name);
  void clear();

  Process& process_;
  std::string directory_;
  Place place_;
  std::string localName_;
  std::map<std::string, Name> names_;
  Descriptor addressChanges_;
  Time retryAt_{};
  Time retryDelay_{};
};

}  // namespace sdp::sockets
