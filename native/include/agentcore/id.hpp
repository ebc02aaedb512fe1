// Identifiers that derive from position, so that equal runs make up equal ids.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace agentcore {

// 128 well-mixed bits. Not a cryptographic digest.
// Journals store ids and things named by them, so `derive` must never change.
struct Id {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  [[nodiscard]] constexpr Id derive(std::uint64_t part) const {
    const std::uint64_t first = low ^ mix(high + mix(part + 0x9e3779b97f4a7c15));
    return {first, high ^ mix(first + part)};
  }
  [[nodiscard]] constexpr Id derive(Id part) const { return derive(part.high).derive(part.low); }
  [[nodiscard]] Id derive(std::string_view part) const;

  // In the 8-4-4-4-12 spelling of a UUID.
  [[nodiscard]] std::array<char, 36> text() const;

  friend constexpr bool operator==(Id, Id) = default;

 private:
  // The finalizer of SplitMix64.
  static constexpr std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
};

// The id of a namespace's `ordinal`th checkpoint. The ordinal fills the first 48 bits, so ids sort by age.
constexpr Id checkpoint_id(Id origin, std::uint64_t ordinal) {
  const Id id = origin.derive(ordinal);
  return {ordinal << 16 | (id.high & 0xffff), id.low};
}

}  // namespace agentcore
