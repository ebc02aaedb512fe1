// Queries that follow the links from evidence, decisions and memories to tasks and claims.
// docs/knowledge.md states each order, and the points that a link is worth.
#pragma once

#include "agentcore/knowledge/base.hpp"

namespace agentcore::knowledge {

// The filter's task and claim, the records that name them, and what those name; `hops` times over.
Selection related(const Base& base, const Filter& anchors, std::size_t hops, std::size_t limit = kNoLimit);

Records supporting_claims(const Base& base, const Filter& filter, std::size_t limit = kNoLimit);

// These two look at no more than 32 records of a kind, or 8 times the limit. A status is a task's.
Records action_candidates(const Base& base, const Filter& filter, std::size_t limit);
Selection focus(const Base& base, const Filter& filter, std::size_t limit);

}  // namespace agentcore::knowledge
