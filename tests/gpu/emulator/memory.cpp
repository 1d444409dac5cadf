#include <sys/mman.h>

#include <cstring>
#include <fstream>
#include <map>

#include "tests/gpu/emulator/device.h"
#include "tests/gpu/emulator/settings.h"

// Declared here because their header belongs to the compiler, and the linter has another.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void __asan_poison_memory_region(const volatile void* start, size_t bytes);
extern "C" void __asan_unpoison_memory_region(const volatile void* start, size_t bytes);
// NOLINTEND(readability-identifier-naming)

namespace flowtrain::emulator {
namespace {

constexpr size_t page = 4096;

/// Mapped with a poisoned page on either side.
struct Allocation {
  Space space;
  size_t bytes;

  size_t mapped() const { return (bytes + page - 1) / page * page + 2 * page; }
};

std::map<const std::byte*, Allocation> allocations;

std::byte* mapping_of(const std::byte* start) { return const_cast<std::byte*>(start) - page; }

void note_peak() {
  static const std::string file = setting("peak");
  static size_t peak = 0;
  if (file.empty() || total_bytes() - free_bytes() <= peak) return;
  peak = total_bytes() - free_bytes();
  std::ofstream(file) << peak;
}

}  // namespace

void* allocate(Space space, size_t bytes) {
  if (space == Space::device && bytes > free_bytes()) return nullptr;
  const Allocation allocation{space, bytes};
  void* mapping = mmap(nullptr, allocation.mapped(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  madvise(mapping, allocation.mapped(), MADV_HUGEPAGE);  // Each wait changes the protection of every page.
  std::byte* start = static_cast<std::byte*>(mapping) + page;
  std::memset(start, poison, bytes);
  // A kernel that goes one element too far in the last row is the same as an allocation that is one too short.
  const size_t usable = planted("overrun") && bytes % 256 != 0 ? bytes - 2 : bytes;
  __asan_poison_memory_region(mapping, page);
  __asan_poison_memory_region(start + usable, allocation.mapped() - page - usable);
  if (space == Space::device) mprotect(mapping, allocation.mapped(), PROT_NONE);
  allocations.emplace(start, allocation);
  note_peak();
  return start;
}

bool release(Space space, void* start) {
  const auto found = allocations.find(static_cast<std::byte*>(start));
  if (found == allocations.end() || found->second.space != space) return false;
  __asan_unpoison_memory_region(mapping_of(found->first), found->second.mapped());
  munmap(mapping_of(found->first), found->second.mapped());
  allocations.erase(found);
  return true;
}

bool lies_in(Space space, const void* start, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(start);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return false;
  --found;
  return found->second.space == space && first + bytes <= found->first + found->second.bytes;
}

size_t total_bytes() { return static_cast<size_t>(number("memory", 8192)) << 20; }

size_t free_bytes() {
  size_t left = total_bytes();
  for (const auto& [start, allocation] : allocations) {
    if (allocation.space == Space::device) left -= allocation.bytes;
  }
  return left;
}

void open_device_memory(bool open) {
  for (const auto& [start, allocation] : allocations) {
    if (allocation.space != Space::device) continue;
    mprotect(mapping_of(start), allocation.mapped(), open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

}  // namespace flowtrain::emulator
