#include "agentcore/id.hpp"

#include <cstring>

namespace agentcore {

Id Id::derive(std::string_view part) const {
  Id id = derive(std::uint64_t{part.size()});
  for (std::size_t start = 0; start < part.size(); start += 8) {
    std::uint64_t word = 0;
    for (const char byte : part.substr(start, 8)) word = word << 8 | static_cast<unsigned char>(byte);
    id = id.derive(word);
  }
  return id;
}

std::array<char, 36> Id::text() const {
  static constexpr std::array<std::size_t, 16> kOffsets{0,  2,  4,  6,  9,  11, 14, 16,
                                                        19, 21, 24, 26, 28, 30, 32, 34};
  static constexpr auto kDigitPairs = [] {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::array<std::array<char, 2>, 256> pairs{};
    for (std::size_t byte = 0; byte < pairs.size(); ++byte)
      pairs[byte] = {kDigits[byte >> 4], kDigits[byte & 15]};
    return pairs;
  }();
  std::array<char, 36> text;
  text.fill('-');
  for (std::size_t i = 0; i < kOffsets.size(); ++i) {
    const std::uint64_t byte = (i < 8 ? high : low) >> (56 - i % 8 * 8) & 255;
    std::memcpy(&text[kOffsets[i]], &kDigitPairs[byte], 2);
  }
  return text;
}

}  // namespace agentcore
