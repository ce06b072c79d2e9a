#pragma once

#include <span>

#include "fabric/failure.h"

namespace sdp::addon {

struct Import {
  const char* name;
  void* replacement;
  // Receives what the replacement should call: an earlier replacement, a preloaded library's function or
  // libc's. It is set before any call can reach the replacement, and left alone if nothing has that name.
  void** next;
  bool required;
};

// Points the imports of the executable, and of each library that holds one of `anchors`, at their
// replacements. A failure changes no import. Other threads may be making those calls meanwhile, and other
// copies of this code may be rebinding them. A replacement that is already installed is skipped.
//
// The object that holds the replacements must never be unloaded.
Failure rebindImports(std::span<const Import> imports, std::span<const void* const> anchors);

// The same for one library, if it is loaded. Each `next` receives what the loader binds that name to.
void rebindLibrary(const char* path, std::span<const Import> imports);

// Where a library is bound lazily, a thread that was making its first call of a function during
// rebindImports() overwrites that slot afterwards, and nothing can wait for it. This puts the replacement
// back. Call it before relying on the replacements for something new: it costs a load for each slot.
void restoreImports();

}  // namespace sdp::addon
