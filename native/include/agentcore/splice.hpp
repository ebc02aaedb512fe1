// The difference between two byte strings, for journals that store only what a step changed.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace agentcore {

// Replace `removed` bytes at `offset` with `inserted`. The offset counts in the text as the earlier
// splices have left it.
struct Splice {
  std::size_t offset;
  std::size_t removed;
  std::string_view inserted;  // points into `after`
};

// Splices that turn `before` into `after`, in linear time. Long runs that both share, in the same order,
// are left out.
std::vector<Splice> difference(std::string_view before, std::string_view after);

}  // namespace agentcore
