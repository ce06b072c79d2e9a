#include "addon/loaded_object.h"

#include <unistd.h>

#include <optional>

namespace sdp::addon {
namespace {

std::optional<ImportSlot::Kind> slotKindOf(uint32_t relocationType) {
  switch (relocationType) {
#if defined(__x86_64__)
    case R_X86_64_JUMP_SLOT: return ImportSlot::Kind::kCall;
    case R_X86_64_GLOB_DAT: return ImportSlot::Kind::kAddress;
    case R_X86_64_64: return ImportSlot::Kind::kVariable;
#elif defined(__aarch64__)
    case R_AARCH64_JUMP_SLOT: return ImportSlot::Kind::kCall;
    case R_AARCH64_GLOB_DAT: return ImportSlot::Kind::kAddress;
    case R_AARCH64_ABS64: return ImportSlot::Kind::kVariable;
#endif
    default: return std::nullopt;
  }
}

}  // namespace

void LoadedObject::forEach(std::function<void(const LoadedObject&)> visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* function) {
        (*static_cast<decltype(visit)*>(function))(LoadedObject(*info));
        return 0;
      },
      &visit);
}

std::vector<LoadedObject> LoadedObject::all() {
  std::vector<LoadedObject> objects;
  forEach([&](const LoadedObject& object) { objects.push_back(object); });
  return objects;
}

std::vector<std::string> LoadedObject::allPaths() {
  std::vector<std::string> paths;
  forEach([&](const LoadedObject& object) { paths.emplace_back(object.path()); });
  return paths;
}

std::optional<LoadedObject> LoadedObject::containing(const void* address) {
  std::optional<LoadedObject> found;
  forEach([&](const LoadedObject& object) {
    if (object.contains(address)) found = object;
  });
  return found;
}

const LoadedObject::Segment* LoadedObject::segmentAt(const void* address) const {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - base_;
  for (const Segment& segment : segments_) {
    if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

const LoadedObject::Segment* LoadedObject::segmentOfType(uint32_t type) const {
  for (const Segment& segment : segments_) {
    if (segment.p_type == type) return &segment;
  }
  return nullptr;
}

std::span<std::byte> LoadedObject::relroPages() const {
  const Segment* relro = segmentOfType(PT_GNU_RELRO);
  if (!relro) return {};
  // Loaders round both ends down, since the last page may also hold variables.
  const uintptr_t pageMask = -static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  return {at<std::byte>(relro->p_vaddr & pageMask),
          at<std::byte>((relro->p_vaddr + relro->p_memsz) & pageMask)};
}

uintptr_t LoadedObject::dynamicValue(int64_t tag) const {
  const Segment* dynamic = segmentOfType(PT_DYNAMIC);
  if (!dynamic) return 0;
  for (const auto* entry = at<const ElfW(Dyn)>(dynamic->p_vaddr); entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

template <typename T>
const T* LoadedObject::dynamicTable(int64_t tag) const {
  const uintptr_t value = dynamicValue(tag);
  if (value == 0) return nullptr;
  // glibc turns most of these offsets into addresses, and musl none.
  const T* asAddress = at<const T>(value - base_);
  return tag != DT_VERNEED && contains(asAddress) ? asAddress : at<const T>(value);
}

const char* LoadedObject::versionOf(size_t symbol) const {
  const auto* versions = dynamicTable<ElfW(Half)>(DT_VERSYM);
  const char* entry = dynamicTable<char>(DT_VERNEED);
  if (!versions || !entry) return nullptr;
  for (size_t libraries = dynamicValue(DT_VERNEEDNUM); libraries > 0; libraries--) {
    const auto* library = reinterpret_cast<const ElfW(Verneed)*>(entry);
    const char* versionEntry = entry + library->vn_aux;
    for (size_t i = 0; i < library->vn_cnt; i++) {
      const auto* version = reinterpret_cast<const ElfW(Vernaux)*>(versionEntry);
      if (version->vna_other == versions[symbol]) return dynamicTable<char>(DT_STRTAB) + version->vna_name;
      versionEntry += version->vna_next;
    }
    entry += library->vn_next;
  }
  return nullptr;
}

std::vector<ImportSlot> LoadedObject::importSlots(const std::function<bool(const char*)>& isWanted) const {
  const auto* symbols = dynamicTable<ElfW(Sym)>(DT_SYMTAB);
  const char* names = dynamicTable<char>(DT_STRTAB);
  std::vector<ImportSlot> slots;

  const auto search = [&](int64_t tableTag, int64_t sizeTag, size_t first) {
    const auto* table = dynamicTable<Elf64_Rela>(tableTag);
    const size_t count = table ? dynamicValue(sizeTag) / sizeof *table : 0;
    size_t unwanted = STN_UNDEF;
    for (size_t i = first; i < count; i++) {
      const Elf64_Rela& relocation = table[i];
      const size_t index = ELF64_R_SYM(relocation.r_info);
      // Linkers sort by symbol, and a few of C++'s symbols have thousands of relocations each.
      if (index == unwanted) continue;
      const auto& symbol = symbols[index];
      if (symbol.st_shndx != SHN_UNDEF || !isWanted(names + symbol.st_name)) {
        unwanted = index;
        continue;
      }
      const auto kind = slotKindOf(ELF64_R_TYPE(relocation.r_info));
      void** address = at<void*>(relocation.r_offset);
      const Segment* segment = segmentAt(at<void>(relocation.r_offset));
      const bool isWritableWord =
          segment && (segment->p_flags & PF_W) && relocation.r_offset % sizeof(void*) == 0;
      if (!kind || relocation.r_addend != 0 || !isWritableWord) continue;
      slots.push_back({*kind, address, names + symbol.st_name, versionOf(index),
                       symbol.st_value != 0 ? at<const void>(symbol.st_value) : nullptr});
    }
  };
  search(DT_JMPREL, DT_PLTRELSZ, 0);
  // The relative relocations come first, and name no symbol.
  search(DT_RELA, DT_RELASZ, dynamicValue(DT_RELACOUNT));
  return slots;
}

}  // namespace sdp::addon
