// Queries that follow the links from evidence, decisions and memories to tasks and claims.
//
// Those three are links, and give support to the task and the claim that they name. Support is the sum of
// decisive points, then of weights, then of links, compared in that order. kWorths in ranking.cpp has the
// points. "Exact" is the filter's own task or claim, and "direct" one that the filters picked. A link is
// exact or direct if what it names is. "Aligned" is the support of links that name the filter's task, or a
// direct task or claim. The last tie goes to the lower id.
//
//   supporting_claims     aligned, all support, status, confidence (a claim also counts for itself)
//   action_candidates     exact, direct, aligned, status, all support, priority, confidence
//   focus: tasks, claims  exact, direct, aligned, status, priority, all support, confidence
//   focus: evidence       exact, direct, the source, aligned, confidence, all support
//   focus: decisions      exact, direct, aligned, status, confidence, all support
//   focus: memories       exact, direct, the scope, importance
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
