#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sdp::addon {

// A word in which the dynamic loader puts the address of another object's function.
struct ImportSlot {
  enum class Kind : uint8_t {
    kCall,     // the PLT jumps through it
    kAddress,  // code loads the function's address from it, or with -fno-plt calls through it
    kVariable  // a pointer in the program's data, which may have been assigned to since
  };

  Kind kind;
  void** address;
  const char* name;
  const char* version;  // null if any will do
  // An executable that isn't position-independent may make its PLT entry the function's address for the
  // whole process. Null otherwise.
  const void* canonicalEntry;
};

// The executable or a shared library, as the dynamic loader has mapped it.
class LoadedObject {
 public:
  // In the order of loading, so the executable is the first.
  static std::vector<LoadedObject> all();
  // These two are safe while other threads unload libraries.
  static std::vector<std::string> allPaths();
  static std::optional<LoadedObject> containing(const void* address);

  const char* path() const { return path_; }
  bool contains(const void* address) const { return segmentAt(address) != nullptr; }
  // The pages that the loader made read-only once it had filled their slots.
  std::span<std::byte> relroPages() const;
  std::vector<ImportSlot> importSlots(const std::function<bool(const char* name)>& isWanted) const;

 private:
  using Segment = ElfW(Phdr);

  explicit LoadedObject(const dl_phdr_info& info)
      : path_(info.dlpi_name), base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {}

  // No library is unloaded meanwhile.
  static void forEach(std::function<void(const LoadedObject&)> visit);

  template <typename T>
  T* at(uintptr_t offset) const {
    return reinterpret_cast<T*>(base_ + offset);  // NOLINT(performance-no-int-to-ptr)
  }
  const Segment* segmentAt(const void* address) const;
  const Segment* segmentOfType(uint32_t type) const;
  uintptr_t dynamicValue(int64_t tag) const;
  template <typename T>
  const T* dynamicTable(int64_t tag) const;
  const char* versionOf(size_t symbol) const;

  const char* path_;
  uintptr_t base_;
  std::span<const Segment> segments_;
};

}  // namespace sdp::addon
