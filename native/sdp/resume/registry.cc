#include "sdp/resume/registry.h"

#include <utility>

#include "sdp/resume/session.h"

namespace sdp::resume {

Secret Registry::newSecret() { return std::bit_cast<Secret>(std::array{newId(), newId()}); }

bool Registry::listen() {
  if (!listener_) listener_ = rdma_.listenForResume(*this).value;
  return listener_ != nullptr;
}

void Registry::stopListeningIfUnused() {
  if (streams_.empty() && sessions_.empty()) listener_.reset();
}

Contact Registry::contactFor(const Address& own) const { return contactOf(*listener_, process_, own); }

bool Registry::add(Resumable& stream) {
  return streams_.try_emplace({stream.role(), stream.ticket().stream}, &stream).second;
}

void Registry::remove(const Resumable& stream) {
  streams_.erase({stream.role(), stream.ticket().stream});
  stopListeningIfUnused();
}

Session& Registry::clientSession(const Address& local, const Address& server, uint64_t process) {
  return sessionFor({Role::kClient, local.withPort(0), server, process, {}});
}

Session& Registry::serverSession(const Address& local, const Address& client, const Secret& secret) {
  return sessionFor({Role::kServer, local, client.withPort(0), 0, secret});
}

Session& Registry::sessionFor(const SessionKey& key) {
  Session*& session = sessions_[key];
  if (session == nullptr) {
    session = &stack_.create<Session>(*this, key.role, key.local, key.peer,
                                      key.role == Role::kClient ? newSecret() : key.secret);
  }
  return *session;
}

void Registry::remove(const Session& session) {
  std::erase_if(sessions_, [&](const auto& entry) { return entry.second == &session; });
  stopListeningIfUnused();
}

// Only a request with the right signature is told kBusy, so that answer also shows that the stream lives.
void Registry::onRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) {
  const std::optional<Request> request = decodeRequest(bytes);
  if (!request || request->process != process_) return pair->reject(Cause::kNoListener);
  const auto found = streams_.find({request->addressee(), request->stream});
  if (found == streams_.end()) return pair->reject(Cause::kNoStream);
  Resumable& stream = *found->second;
  if (request->signature !=
      request->sign(stream.ticket().secret, pair->peerAddress(), pair->localAddress())) {
    stack_.counters().protocolErrors++;
    return pair->reject(Cause::kNoListener);
  }
  if (!stream.started()) return pair->reject(Cause::kBusy);
  if (request->kind == Request::Kind::kResume && stream.admitPathNumber(request->number))
    return stream.session()->accept(stream.member(), std::move(pair), *request);
  if (request->kind == Request::Kind::kPathLost && request->number == stream.pathNumber())
    stream.onPeerLostPath();
  pair->reject(Cause::kBusy);
}

}  // namespace sdp::resume
