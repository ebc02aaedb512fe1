#include "agentcore/splice.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <unordered_map>

namespace agentcore {
namespace {

constexpr std::size_t kBlock = 32;

std::size_t common_prefix(std::string_view left, std::string_view right) {
  const std::size_t limit = std::min(left.size(), right.size());
  std::size_t size = 0;
  while (size + kBlock <= limit && std::memcmp(&left[size], &right[size], kBlock) == 0) size += kBlock;
  while (size < limit && left[size] == right[size]) ++size;
  return size;
}

std::size_t common_suffix(std::string_view left, std::string_view right) {
  const auto ends = std::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend());
  return static_cast<std::size_t>(ends.first - left.rbegin());
}

// Where each aligned block of a text occurs, in rising order.
class BlockIndex {
 public:
  explicit BlockIndex(std::string_view text) {
    for (std::size_t at = 0; at + kBlock <= text.size(); at += kBlock)
      places_[text.substr(at, kBlock)].push_back(at);
  }

  // The first place of `block` that is not before `from`, or npos.
  [[nodiscard]] std::size_t find(std::string_view block, std::size_t from) const {
    const auto found = places_.find(block);
    if (found == places_.end()) return std::string_view::npos;
    const auto place = std::ranges::lower_bound(found->second, from);
    return place == found->second.end() ? std::string_view::npos : *place;
  }

 private:
  std::unordered_map<std::string_view, std::vector<std::size_t>> places_;
};

}  // namespace

std::vector<Splice> difference(std::string_view before, std::string_view after) {
  const std::size_t prefix = common_prefix(before, after);
  before.remove_prefix(prefix);
  after.remove_prefix(prefix);
  const std::size_t suffix = common_suffix(before, after);
  before.remove_suffix(suffix);
  after.remove_suffix(suffix);

  std::vector<Splice> splices;
  std::size_t kept = 0;     // how much of `before` is accounted for
  std::size_t written = 0;  // and how much of `after`
  const auto replace = [&](std::size_t before_end, std::size_t after_end) {
    if (before_end == kept && after_end == written) return;
    splices.push_back({prefix + written, before_end - kept, after.substr(written, after_end - written)});
  };

  const BlockIndex index(after.size() >= kBlock ? before : std::string_view{});
  for (std::size_t at = 0; at + kBlock <= after.size() && kept + kBlock <= before.size();) {
    std::size_t place = index.find(after.substr(at, kBlock), kept);
    if (place == std::string_view::npos) {
      ++at;
      continue;
    }
    // Only one offset in kBlock lines up with the true match; the others can find a repeat further on.
    std::size_t ahead = common_prefix(before.substr(place), after.substr(at));
    const std::size_t last = std::min(at + kBlock - 1, after.size() - kBlock);
    for (std::size_t next = at + 1; next <= last && ahead < 8 * kBlock; ++next) {
      const std::size_t other = index.find(after.substr(next, kBlock), kept);
      if (other == std::string_view::npos) continue;
      const std::size_t length = common_prefix(before.substr(other), after.substr(next));
      if (length > ahead) std::tie(place, at, ahead) = std::tuple{other, next, length};
    }
    const std::size_t back =
        common_suffix(before.substr(kept, place - kept), after.substr(written, at - written));
    // A short match far ahead is likelier a repeated phrase, and taking it would give up all in between.
    if (back + ahead < 8 * kBlock && place - back - kept > 4 * (back + ahead) && at + ahead < after.size()) {
      ++at;
      continue;
    }
    replace(place - back, at - back);
    kept = place + ahead;
    at = written = at + ahead;
  }
  replace(before.size(), after.size());
  return splices;
}

}  // namespace agentcore
