#pragma once

#include <sys/types.h>

#include <optional>

#include "fabric/address.h"

namespace sdp {

// What a descriptor shows of its holder's right to a port. It is the listening socket itself or, for a
// cluster worker that is handed its connections one by one, its channel to the primary. Only the kernel is
// asked.
class PortCredential {
 public:
  explicit PortCredential(int fd);

  // Whether the holder of `other` shares the port that this one stands for, which is `local`.
  bool isSharedBy(const PortCredential& other, const Address& local) const;

 private:
  ino_t inode_ = 0;
  uint64_t network_ = 0;  // its namespace, where the kernel tells
  std::optional<Address> listensOn_;
  pid_t primary_ = 0;  // as this process's namespace numbers it, whoever sent the descriptor
};

}  // namespace sdp
