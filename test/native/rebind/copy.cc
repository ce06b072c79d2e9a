// Stands for one copy of the addon. Its replacement appends a digit to the result, so a result shows the way
// that a call took.
#include "addon/rebind.h"

namespace {

int digit;
void* next;
void* nextOfUnused;
void* nextOfMissing;

int replacement(const char* text) { return reinterpret_cast<int (*)(const char*)>(next)(text) * 10 + digit; }
long unusedReplacement() { return 1; }
long missingReplacement() { return 2; }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Returns why it failed, or "ok".
const char* rebind(const char* name, int ownDigit, const void* anchor, bool requireMissing) {
  digit = ownDigit;
  const sdp::addon::Import imports[] = {
      {name, reinterpret_cast<void*>(replacement), &next, true},
      {"atol", reinterpret_cast<void*>(unusedReplacement), &nextOfUnused, false},
      {"missing", reinterpret_cast<void*>(missingReplacement), &nextOfMissing, requireMissing},
  };
  static sdp::Failure failure;
  failure = sdp::addon::rebindImports(imports, {&anchor, 1});
  return failure.cause == sdp::Cause::kNotHooked ? failure.detail.c_str() : failure ? "wrong cause" : "ok";
}

void restore() { sdp::addon::restoreImports(); }

long callUnused() { return reinterpret_cast<long (*)(const char*)>(nextOfUnused)("7"); }
}
#pragma GCC visibility pop
