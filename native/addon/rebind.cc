#include "addon/rebind.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "addon/loaded_object.h"
#include "fabric/os/system_failure.h"

namespace sdp::addon {
namespace {

// One imported function, and every slot that leads to it.
struct Rebinding {
  struct Slot : ImportSlot {
    const LoadedObject* object;
  };

  Import import;
  std::vector<Slot> slots{};
  const void* canonicalEntry = nullptr;
  void* definition = nullptr;  // what the loader binds the name to
};

// A slot that the loader may yet overwrite with `definition`.
struct CallSlot {
  void** address;
  void* definition;
  void* next;
  void* replacement;
};

struct Installed {
  std::mutex mutex;
  std::vector<void*> replacements;
  std::vector<CallSlot> callSlots;
};

// Never destroyed, since other threads run on while the process exits.
Installed& installed() {
  static auto* const state = new Installed;
  return *state;
}

void* loadSlot(void** slot) { return __atomic_load_n(slot, __ATOMIC_ACQUIRE); }
void storeSlot(void** slot, void* value) { __atomic_store_n(slot, value, __ATOMIC_RELEASE); }
void replaceInSlot(void** slot, void* expected, void* value) {
  __atomic_compare_exchange_n(slot, &expected, value, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

// Copies of the addon share no variable, so they take turns by a lock of libc's. Don't call the loader
// meanwhile: a library's constructor may be printing, with the loader's lock held.
class ProcessWideLock {
 public:
  ProcessWideLock() { flockfile(stderr); }
  ~ProcessWideLock() { funlockfile(stderr); }
  ProcessWideLock(const ProcessWideLock&) = delete;
  ProcessWideLock& operator=(const ProcessWideLock&) = delete;
};

class UnprotectedPages {
 public:
  UnprotectedPages() = default;
  UnprotectedPages(const UnprotectedPages&) = delete;
  UnprotectedPages& operator=(const UnprotectedPages&) = delete;
  ~UnprotectedPages() {
    for (void* page : pages_) mprotect(page, pageSize_, PROT_READ);
  }

  bool add(void** slot) {
    void* page = reinterpret_cast<std::byte*>(slot) - reinterpret_cast<uintptr_t>(slot) % pageSize_;
    if (std::count(pages_.begin(), pages_.end(), page) > 0) return true;
    if (mprotect(page, pageSize_, PROT_READ | PROT_WRITE) != 0) return false;
    pages_.push_back(page);
    return true;
  }

 private:
  const size_t pageSize_ = sysconf(_SC_PAGESIZE);
  std::vector<void*> pages_;
};

bool isReadOnly(const Rebinding::Slot& slot) {
  const std::span<std::byte> pages = slot.object->relroPages();
  return reinterpret_cast<uintptr_t>(slot.address) - reinterpret_cast<uintptr_t>(pages.data()) < pages.size();
}

void findSlots(const LoadedObject& object, std::span<Rebinding> rebindings) {
  const auto named = [&](const char* name) {
    return std::find_if(rebindings.begin(), rebindings.end(), [&](const Rebinding& each) {
      return each.import.name[0] == name[0] && std::strcmp(each.import.name, name) == 0;
    });
  };
  for (const ImportSlot& slot :
       object.importSlots([&](const char* name) { return named(name) != rebindings.end(); })) {
    Rebinding& rebinding = *named(slot.name);
    rebinding.slots.push_back({slot, &object});
    if (slot.canonicalEntry) rebinding.canonicalEntry = slot.canonicalEntry;
  }
}

void* firstDefinitionIn(std::span<const LoadedObject> libraries, const char* name) {
  for (const LoadedObject& library : libraries) {
    void* handle = dlopen(library.path(), RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) continue;
    void* function = dlsym(handle, name);
    dlclose(handle);
    if (library.contains(function)) return function;
  }
  return nullptr;
}

void* findDefinition(const Rebinding& rebinding, std::span<const LoadedObject> objects) {
  const char* name = rebinding.import.name;
  void* function = dlsym(RTLD_DEFAULT, name);
  // That entry jumps through a slot which is about to lead to the replacement.
  if (function && function == rebinding.canonicalEntry)
    function = firstDefinitionIn(objects.subspan(1), name);
#ifdef __GLIBC__
  if (rebinding.slots.empty() || !rebinding.slots[0].version) return function;
  // Unlike the loader, dlvsym passes over a preloaded library that has no versions. So it only chooses among
  // the versions in one library.
  void* versioned = dlvsym(RTLD_DEFAULT, name, rebinding.slots[0].version);
  if (versioned == rebinding.canonicalEntry) return function;
  if (!function) return versioned;
  for (const LoadedObject& object : objects) {
    if (object.contains(function) && object.contains(versioned)) return versioned;
  }
#endif
  return function;
}

void* findNext(const Rebinding& rebinding) {
  for (const Rebinding::Slot& slot : rebinding.slots) {
    void* target = loadSlot(slot.address);
    // A slot that is not yet bound leads to a stub in its own object, which would bind it over the
    // replacement.
    const bool isBound = target && target != rebinding.canonicalEntry && !slot.object->contains(target);
    if (isBound && slot.kind != ImportSlot::Kind::kVariable && target != rebinding.definition) return target;
  }
  return rebinding.definition;
}

void install(const Rebinding& rebinding) {
  void* const next = findNext(rebinding);
  // A weak import that nothing defines must stay null.
  if (!next) return;
  void* const replacement = rebinding.import.replacement;
  storeSlot(rebinding.import.next, next);
  installed().replacements.push_back(replacement);

  for (const Rebinding::Slot& slot : rebinding.slots) {
    if (slot.kind == ImportSlot::Kind::kVariable) {
      replaceInSlot(slot.address, next, replacement);
      continue;
    }
    // The canonical entry will reach the replacement anyway, and pointers to the function must stay equal.
    if (rebinding.canonicalEntry && loadSlot(slot.address) == rebinding.canonicalEntry) continue;
    storeSlot(slot.address, replacement);
    if (slot.kind == ImportSlot::Kind::kCall && !isReadOnly(slot)) {
      installed().callSlots.push_back({slot.address, rebinding.definition, next, replacement});
    }
  }
}

}  // namespace

Failure rebindImports(std::span<const Import> imports, std::span<const void* const> anchors) {
#if !defined(__x86_64__) && !defined(__aarch64__)
  return {Cause::kNotHooked, ENOTSUP, "imports can be rebound only on x64 and arm64"};
#endif
  const std::lock_guard guard(installed().mutex);
  std::vector<Rebinding> rebindings;
  for (const Import& import : imports) {
    const std::vector<void*>& done = installed().replacements;
    if (std::count(done.begin(), done.end(), import.replacement) == 0) rebindings.push_back({import});
  }
  if (rebindings.empty()) return {};

  const std::vector<LoadedObject> objects = LoadedObject::all();
  for (const LoadedObject& object : objects) {
    const auto isInside = [&](const void* anchor) { return object.contains(anchor); };
    if (&object == objects.data() || std::any_of(anchors.begin(), anchors.end(), isInside))
      findSlots(object, rebindings);
  }
  for (Rebinding& rebinding : rebindings) {
    if (rebinding.import.required && rebinding.slots.empty()) {
      return {Cause::kNotHooked, ENOTSUP,
              std::string("this program does not import ") + rebinding.import.name + " from a shared libc"};
    }
    rebinding.definition = findDefinition(rebinding, objects);
  }

  const ProcessWideLock lock;
  UnprotectedPages pages;
  for (const Rebinding& rebinding : rebindings) {
    for (const Rebinding::Slot& slot : rebinding.slots) {
      if (!isReadOnly(slot) || pages.add(slot.address)) continue;
      Failure failure = systemFailure("mprotect");
      failure.cause = Cause::kNotHooked;
      return failure;
    }
  }
  for (const Rebinding& rebinding : rebindings) install(rebinding);
  return {};
}

void rebindLibrary(const char* path, std::span<const Import> imports) {
  // This waits for a thread that is still loading it, and keeps it loaded.
  const std::unique_ptr<void, int (*)(void*)> handle(dlopen(path, RTLD_LAZY | RTLD_NOLOAD), dlclose);
  const link_map* map = nullptr;
  if (!handle || dlinfo(handle.get(), RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return;
  const std::optional<LoadedObject> library = LoadedObject::containing(map->l_ld);
  if (!library) return;
  std::vector<Rebinding> rebindings;
  for (const Import& import : imports) rebindings.push_back({import});
  findSlots(*library, rebindings);
  for (Rebinding& rebinding : rebindings) {
    if (!rebinding.slots.empty()) rebinding.definition = dlsym(RTLD_DEFAULT, rebinding.import.name);
  }

  const ProcessWideLock lock;
  UnprotectedPages pages;
  for (const Rebinding& rebinding : rebindings) {
    if (!rebinding.definition) continue;
    replaceInSlot(rebinding.import.next, nullptr, rebinding.definition);
    for (const Rebinding::Slot& slot : rebinding.slots) {
      if (slot.kind != ImportSlot::Kind::kVariable && (!isReadOnly(slot) || pages.add(slot.address)))
        storeSlot(slot.address, rebinding.import.replacement);
    }
  }
}

void restoreImports() {
  const std::lock_guard guard(installed().mutex);
  for (const CallSlot& slot : installed().callSlots) {
    // It leads to `next` if an earlier copy has restored its own replacement.
    void* target = loadSlot(slot.address);
    if (target == slot.definition || target == slot.next)
      replaceInSlot(slot.address, target, slot.replacement);
  }
}

}  // namespace sdp::addon
