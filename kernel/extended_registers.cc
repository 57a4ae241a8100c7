#include "kernel/extended_registers.h"

#include <cpuid.h>

#include <cstring>
#include <utility>

namespace mvx {

namespace {

// The first part of the area ends after xmm15. The kernel puts the mask of the components that the
// host has after that, and the processor the mask of those that are in use.
constexpr size_t kLegacySize = 416;
constexpr size_t kEnabledOffset = 464;
constexpr size_t kInUseOffset = 512;
constexpr uint64_t kLegacyComponents = 3;
// The bits of mxcsr that this processor has.
constexpr size_t kControlMaskOffset = 28;
// AVX, the three parts of AVX-512, and APX. No variant may use the others.
constexpr uint32_t kComponents[] = {2, 5, 6, 7, 19};

uint64_t MaskAt(std::string_view area, size_t offset) {
  uint64_t mask = 0;
  memcpy(&mask, area.data() + offset, sizeof mask);
  return mask;
}

// The offset and size of a component, or zeros if `area` has no room for it.
std::pair<size_t, size_t> PlaceOf(uint32_t component, std::string_view area) {
  // cpuid is slow in a virtual machine, and there may be thousands of threads.
  static const auto places = [] {
    std::map<uint32_t, std::pair<size_t, size_t>> found;
    for (const uint32_t number : kComponents) {
      uint32_t size = 0;
      uint32_t offset = 0;
      uint32_t unused = 0;
      __get_cpuid_count(0xd, number, &size, &offset, &unused, &unused);
      found[number] = {offset, size};
    }
    return found;
  }();
  const auto [offset, size] = places.at(component);
  const bool enabled = MaskAt(area, kEnabledOffset) >> component & 1;
  return enabled && offset + size <= area.size() ? std::pair(offset, size)
                                                 : std::pair<size_t, size_t>();
}

}  // namespace

RegisterComponents SplitRegisters(std::string_view area) {
  RegisterComponents components = {{0, std::string(area.substr(0, kLegacySize))}};
  for (const uint32_t component : kComponents) {
    const auto [offset, size] = PlaceOf(component, area);
    if (size != 0 && (MaskAt(area, kInUseOffset) >> component & 1))
      components[component] = area.substr(offset, size);
  }
  return components;
}

std::string MergeRegisters(std::string area, const RegisterComponents& components) {
  uint64_t in_use = MaskAt(area, kInUseOffset);
  const auto put = [&](uint32_t component, std::pair<size_t, size_t> place, uint64_t bits) {
    const auto found = components.find(component);
    const bool fits =
        found != components.end() && place.second != 0 && found->second.size() == place.second;
    if (fits) area.replace(place.first, place.second, found->second);
    in_use = fits ? in_use | bits : in_use & ~bits;
  };
  const std::string control_mask = area.substr(kControlMaskOffset, 4);
  put(0, {0, kLegacySize}, kLegacyComponents);
  area.replace(kControlMaskOffset, 4, control_mask);
  for (const uint32_t component : kComponents)
    put(component, PlaceOf(component, area), uint64_t{1} << component);
  memcpy(&area[kInUseOffset], &in_use, sizeof in_use);
  return area;
}

}  // namespace mvx
