#include "library/settings.h"

#include <sys/auxv.h>

#include <climits>
#include <cstring>

#include "hooks/access.h"
#include "hooks/sleeper.h"
#include "socket/limits.h"
#include "socket/rules/file.h"
#include "socket/text.h"
#include "socket/variables.h"

namespace sdp::library {
namespace {

// Its variables, and the program's name.
constinit std::vector<std::string>* savedVariables = nullptr;
constinit std::array<char, NAME_MAX + 1> savedName{};
constinit std::atomic<bool> stoodDown{false};

std::vector<std::string> programNames() {
  std::array<char, PATH_MAX> path{};
  const bool found = readlink("/proc/self/exe", path.data(), path.size() - 1) > 0;
  return {savedName.data(), found ? std::strrchr(path.data(), '/') + 1 : savedName.data()};
}

std::shared_ptr<const sockets::Profile> complain(std::string message) {
  std::ranges::replace(message, '\n', ' ');
  message = "sdp-net: " + message + (message.ends_with('.') ? "" : ".") + " This program stays on TCP.\n";
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  return nullptr;
}

// Whoever sets it in a hurry means "off", however they spell that.
bool isDisabled() {
  const std::string word = sockets::lowerCase(std::string(sockets::trim(variable("SDP_DISABLE"))));
  return !word.empty() && word != "0" && word != "false";
}

std::shared_ptr<const sockets::Profile> readProfile() {
  const OwnCalls own;
  saveEnvironment();
  if (isDisabled()) return nullptr;
  sockets::Options options;
  if (const std::optional<sockets::BadVariable> bad = sockets::readVariables(variable, options))
    return complain(bad->message);
  sockets::Profile made = sockets::makeProfile(options);
  if (!options.rules.path.empty()) {
    sockets::LoadedRules loaded = sockets::loadRules(
        options.rules.path, [](int error) { return std::generic_category().message(error); });
    if (!loaded.rules) return complain(loaded.error);
    made.rules = std::move(loaded.rules);
    made.programs = programNames();
  }
  // Its descriptors must be real sockets.
  made.directDial = false;
  sockets::limits().set(options);
  hooks::Sleeper::setSpin(Time(options.spinMicroseconds));
  Descriptor::setAllApart();
  return std::make_shared<const sockets::Profile>(std::move(made));
}

}  // namespace

std::string variable(const char* name) {
  if (savedVariables == nullptr) return {};
  const std::string prefix = name + std::string("=");
  for (const std::string& entry : *savedVariables) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return {};
}

const char* programName() { return savedName.data(); }

void saveEnvironment() {
  if (savedName[0] != 0) return;
  std::snprintf(savedName.data(), savedName.size(), "%s",
                *program_invocation_short_name != 0 ? program_invocation_short_name : "?");
  // Whoever starts a set-user-ID program must not choose what it opens.
  if (getauxval(AT_SECURE) != 0) return;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; entry++) {
    const std::string_view text(*entry);
    if (!text.starts_with("SDP_") && !text.starts_with("LIBSDP_")) continue;
    if (savedVariables == nullptr) savedVariables = new std::vector<std::string>;
    savedVariables->emplace_back(text);
  }
}

const std::shared_ptr<const sockets::Profile>& profile() {
  // Other threads may go on while the process exits, so neither is ever destroyed.
  static const auto* const none = new std::shared_ptr<const sockets::Profile>;
  if (stoodDown) return *none;
  static const auto* const read = new std::shared_ptr<const sockets::Profile>(readProfile());
  return *read;
}

void standDown() {
  stoodDown = true;
  hooks::leaveAll();
  hooks::table.forEach([](int fd, hooks::Slot&) { hooks::forget(fd); });
}

bool hasStoodDown() { return stoodDown; }

sockets::Transports transportsFor(sockets::Role role, const Address& address) {
  // Loading the RDMA libraries only to find no device would cost a program milliseconds, and a thread.
  static const bool hasRdma = access("/dev/infiniband", F_OK) == 0;
  sockets::Transports allowed = profile()->transportsFor(role, address);
  allowed.rdma = allowed.rdma && hasRdma;
  return allowed;
}

}  // namespace sdp::library
