#include "fabric/tcp/handshake.h"

#include <endian.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <vector>

namespace sdp::tcp {
namespace {

// A new socket has room for so little.
template <typename Value>
int sendWhole(int socket, const Value& value) {
  const ssize_t sent = send(socket, &value, sizeof value, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent == sizeof value) return 0;
  return sent < 0 && errno != EAGAIN ? errno : ENOBUFS;
}

}  // namespace

Handshake::Handshake(Side side, const Secret& secret, const Address& local, const Address& peer)
    : side_(side),
      secret_(secret),
      client_(side == Side::kClient ? local : peer),
      server_(side == Side::kClient ? peer : local) {}

int Handshake::greet(int socket) {
  if (getentropy(greeting_.nonce.data(), greeting_.nonce.size()) != 0) return errno;
  greeting_.proof = proofOf(Side::kServer);
  const int error = sendWhole(socket, greeting_);
  return error != 0 ? error : EAGAIN;
}

int Handshake::advance(int socket) {
  if (side_ == Side::kServer) {
    if (const int error = receive(socket, answer_)) return error;
    return proves(Side::kClient, answer_) ? 0 : EPROTO;
  }
  const int error = receive(socket, std::as_writable_bytes(std::span(&greeting_, 1)));
  // What has yet to arrive still holds the right value, so the first wrong byte is enough.
  if (greeting_.magic != kMagic) return EPROTO;
  if (error != 0) return error;
  return proves(Side::kServer, greeting_.proof) ? sendWhole(socket, proofOf(Side::kClient)) : EPROTO;
}

int Handshake::receive(int socket, MutableBytes whole) {
  const ssize_t size = recv(socket, &whole[received_], whole.size() - received_, MSG_DONTWAIT);
  if (size <= 0) return size == 0 ? EPIPE : errno;
  received_ += size;
  return received_ == whole.size() ? 0 : EAGAIN;
}

// It covers the addresses, so that it is of no use on another connection.
Handshake::Proof Handshake::proofOf(Side prover) const {
  std::vector<uint8_t> text(kMagic.begin(), kMagic.end());
  text.push_back(static_cast<uint8_t>(prover));
  for (const std::byte byte : greeting_.nonce) text.push_back(std::to_integer<uint8_t>(byte));
  for (const Address& end : {client_, server_}) {
    for (const uint8_t byte : end.ip) text.push_back(byte);
    text.push_back(static_cast<uint8_t>(end.port >> 8));
    text.push_back(static_cast<uint8_t>(end.port));
  }
  return std::bit_cast<Proof>(htobe64(sipHash(secret_, std::as_bytes(std::span(text)))));
}

// As one word, which takes the same time wherever they differ.
bool Handshake::proves(Side prover, const Proof& proof) const {
  return std::bit_cast<uint64_t>(proof) == std::bit_cast<uint64_t>(proofOf(prover));
}

}  // namespace sdp::tcp
