// The options of a program under the library, which come from its environment.
#pragma once

#include "hooks/descriptor_table.h"

namespace sdp::library {

// At load. Servers clear or overwrite their environment before they make a socket.
void saveEnvironment();

// Empty if it was not set at load.
std::string variable(const char* name);
const char* programName();

// Null if every socket is to be a plain one. The first call reads the variables and the rule file.
const std::shared_ptr<const sockets::Profile>& profile();
// From now on every socket is a plain one, and those that were not have left.
void standDown();
bool hasStoodDown();

// What the options and rules allow there, of what this host may have. TCP is always allowed, but a program
// that leaves it out joins at its first byte.
sockets::Transports transportsFor(sockets::Role role, const Address& address);

}  // namespace sdp::library
