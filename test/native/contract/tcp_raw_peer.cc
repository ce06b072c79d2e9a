#include "contract/tcp_raw_peer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "fabric/os/socket_option.h"

namespace sdp::contract::raw {
namespace {

std::string bigEndian(uint64_t value, size_t size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(value >> (8 * size));
  return bytes;
}

}  // namespace

std::string header(uint32_t type, uint32_t value, uint64_t pair) {
  return bigEndian(type, 4) + bigEndian(value, 4) + bigEndian(pair, 8);
}

std::string frame(Type type, uint64_t pair, const std::string& body) {
  return header(type, body.size(), pair) + body;
}

std::string proof(Prover prover, const std::string& nonce, const Address& client, const Address& server) {
  std::string text = std::string(kMagic) + static_cast<char>(prover) + nonce;
  for (const Address& end : {client, server})
    text.append(end.ip.begin(), end.ip.end()).append(bigEndian(end.port, 2));
  return bigEndian(sipHash(kLinkSecret, bytesOf(text)), kProofSize);
}

std::string greeting(const std::string& nonce, const Address& client, const Address& server) {
  return std::string(kMagic) + nonce + proof(Prover::kServer, nonce, client, server);
}

Socket::Socket(Rig& rig, Descriptor socket) : rig_(rig), socket_(std::move(socket)) {
  REQUIRE(setOption(get(), IPPROTO_TCP, TCP_NODELAY, 1));
}

bool Socket::isEnd(ssize_t result) {
  wasReset_ |= result < 0 && errno == ECONNRESET;
  return result == 0 || (result < 0 && errno != EAGAIN);
}

void Socket::write(const std::string& bytes) {
  std::string_view left = bytes;
  rig_.until([&] {
    if (left.empty()) return true;
    const ssize_t sent = send(get(), left.data(), left.size(), MSG_NOSIGNAL);
    if (sent > 0) left.remove_prefix(sent);
    if (isEnd(sent)) left = {};
    return left.empty();
  });
}

void Socket::writeInPieces(const std::string& bytes, size_t pieceSize) {
  for (size_t at = 0; at < bytes.size(); at += pieceSize) {
    write(bytes.substr(at, pieceSize));
    rig_.dialling->onReadable();
    rig_.listening->onReadable();
  }
}

std::string Socket::read(size_t count) {
  std::string bytes;
  bool ended = false;
  const auto readSome = [&] {
    if (ended || bytes.size() == count) return true;
    std::array<char, 65536> piece;
    const ssize_t size = recv(get(), piece.data(), std::min(piece.size(), count - bytes.size()), 0);
    ended = isEnd(size);
    if (size > 0) bytes.append(piece.data(), size);
    return ended || bytes.size() == count;
  };
  rig_.until(readSome, get());
  return bytes;
}

void Socket::reset() {
  REQUIRE(setOption(get(), SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0}));
  socket_ = {};
}

Client::Client(Rig& rig, const Address& local) : Socket(rig, Descriptor(openTcpSocket(local.family))) {
  REQUIRE(setOption(get(), SOL_SOCKET, SO_REUSEADDR, 1));
  REQUIRE(bindTo(get(), local));
}

Descriptor Client::connect() {
  const bool started = connectTo(get(), rig_.tcpServer->address()) || errno == EINPROGRESS;
  REQUIRE(started);
  return rig_.tcpServer->accept();
}

void Client::awaitGreeting() {
  rig_.expectLink(server, address());
  REQUIRE(rig_.serverFabric().claim(connect().get()));
  greeting = read(kMagic.size() + kNonceSize + kProofSize);
}

std::string Client::answer() const {
  return proof(Prover::kClient, nonce(), address(), rig_.tcpServer->address());
}

void Client::bringUp() {
  awaitGreeting();
  write(answer());
  rig_.until([&] { return server.isUpOrOver(); });
  REQUIRE(server.state == LinkState::kUp);
}

void Client::establish(uint64_t pair, End& acceptor, uint32_t count, uint32_t size) {
  if (!rig_.incoming.listener) rig_.listen();
  write(frame(kRequest, pair, "hello"));
  rig_.takeRequest(acceptor);
  REQUIRE_FALSE(acceptor.pair->open(acceptor));
  acceptor.post(count, size);
  acceptor.pair->accept(bytesOf("welcome"));
  const std::string accept = frame(kAccept, pair, "welcome");
  REQUIRE(read(accept.size()) == accept);
  write(header(kAcknowledge, 0, pair));
  rig_.until([&] { return acceptor.reply.has_value(); });
}

}  // namespace sdp::contract::raw
