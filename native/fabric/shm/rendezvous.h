// How a client finds a listener, and hands it the link's memory: an abstract Unix socket.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "fabric/fabric.h"
#include "fabric/os/descriptor.h"

namespace sdp::shm {

std::string listenerName(const ListenOptions& options);
// The names of the listeners that would cover `destination`, the most specific first.
std::array<std::string, 3> namesCovering(const Address& destination);

Descriptor openUnixSocket();
Failure listenOn(const Descriptor& socket, const std::string& name, uint32_t backlog);
// 0 or an errno. The socket can be tried again after a failure.
int connectTo(const Descriptor& socket, const std::string& name);

// The kernel's word on who is at the other end, or kUnknownUser.
inline constexpr uint32_t kUnknownUser = UINT32_MAX;
uint32_t peerUser(const Descriptor& socket);
bool isAllowed(uint32_t user, const std::vector<uint32_t>& allowUsers);

Failure sendGreeting(const Descriptor& socket, int memory);
enum class Greeted : uint8_t { kNotYet, kYes, kNever };
Greeted receiveGreeting(const Descriptor& socket, Descriptor& memory);

}  // namespace sdp::shm
