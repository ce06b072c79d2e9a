#include "fabric/shm/roster.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>

#include "fabric/os/system_failure.h"

namespace sdp::shm {
namespace {

// The file is an array of 64-bit words: the count of clients, then each member's id, or 0.
constexpr size_t kClientCount = 0;
constexpr size_t kFirstMember = 1;

off_t offsetOf(size_t index) { return static_cast<off_t>(index * sizeof(uint64_t)); }

uint64_t readWord(const Descriptor& file, size_t index) {
  uint64_t word = 0;
  return pread(file.get(), &word, sizeof word, offsetOf(index)) == sizeof word ? word : 0;
}

bool writeWord(const Descriptor& file, size_t index, uint64_t word) {
  return pwrite(file.get(), &word, sizeof word, offsetOf(index)) == sizeof word;
}

struct flock lockOn(short type, size_t first, size_t count) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = offsetOf(first);
  lock.l_len = offsetOf(count);
  return lock;
}

bool isLockedByAnother(const Descriptor& file, size_t first, size_t count) {
  struct flock lock = lockOn(F_RDLCK, first, count);
  return fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

// A lock belongs to an open file, which a passed descriptor shares with its sender.
Descriptor reopen(const Descriptor& file, int access) {
  return Descriptor(open(("/proc/self/fd/" + std::to_string(file.get())).c_str(), access | O_CLOEXEC));
}

// Reading any other kind of file could block.
bool isMemoryFile(const Descriptor& file) { return fcntl(file.get(), F_GET_SEALS) >= 0; }

}  // namespace

Opened<Membership> Membership::enter(Descriptor roster, uint64_t id) {
  if (!roster) {
    roster = Descriptor(memfd_create("sdp-net roster", MFD_CLOEXEC));
    if (!roster || fchmod(roster.get(), S_IRUSR | S_IWUSR) != 0)
      return {.failure = systemFailure("memfd_create")};
  }
  if (!isMemoryFile(roster)) return {.failure = systemFailure("fcntl")};
  Descriptor locked = reopen(roster, O_RDWR);
  Descriptor readOnly = reopen(roster, O_RDONLY);
  if (!locked || !readOnly) return {.failure = systemFailure("open")};
  for (size_t index = kFirstMember; index <= kMaxMembers; index++) {
    const struct flock lock = lockOn(F_WRLCK, index, 1);
    if (fcntl(locked.get(), F_OFD_SETLK, &lock) != 0) continue;
    if (!writeWord(locked, index, id)) return {.failure = systemFailure("pwrite")};
    return {std::unique_ptr<Membership>(new Membership(std::move(locked), std::move(readOnly), index))};
  }
  return {.failure = systemFailure("fcntl")};
}

Membership::~Membership() { writeWord(locked_, index_, 0); }

bool Membership::hasOthers() const { return isLockedByAnother(locked_, kFirstMember, kMaxMembers); }

// Two members may race, and then two clients begin at the same one.
uint32_t Membership::countClient() {
  const uint64_t count = readWord(locked_, kClientCount);
  writeWord(locked_, kClientCount, count + 1);
  return static_cast<uint32_t>(count);
}

Roster::Roster(Descriptor file) : file_(isMemoryFile(file) ? std::move(file) : Descriptor()) {}

std::vector<Roster::Member> Roster::members() const {
  std::array<uint64_t, kFirstMember + kMaxMembers> words;
  const ssize_t size = pread(file_.get(), words.data(), sizeof words, 0);
  std::vector<Member> members;
  for (size_t index = kFirstMember; offsetOf(index + 1) <= size; index++) {
    if (words[index] != 0) members.push_back({index, words[index]});
  }
  return members;
}

bool Roster::isAlive(const Member& member) const {
  return isLockedByAnother(file_, member.index, 1) && readWord(file_, member.index) == member.id;
}

}  // namespace sdp::shm
