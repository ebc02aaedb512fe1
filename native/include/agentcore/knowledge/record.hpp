// The kinds of record, their fields, and the filters that pick them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace agentcore::knowledge {

// Stored bytes hold these numbers, and the order of each schema's fields.
enum class Kind : std::uint8_t { kTask, kClaim, kEvidence, kDecision, kMemory, kEntity, kTriple };
inline constexpr std::size_t kKindCount = 7;
inline constexpr std::array kIntelligenceKinds{Kind::kTask, Kind::kClaim, Kind::kEvidence, Kind::kDecision,
                                               Kind::kMemory};

// clang-format off
enum class Field : std::uint8_t {
  kKey, kStatus, kLayer, kOwner, kSubject, kRelation, kObject, kSource, kScope, kTaskKey, kClaimKey,  // indexed
  kTitle, kEvidenceKind,
  kPayload, kResult, kStatement, kContent, kSummary,  // bytes that only the host reads
};
inline constexpr std::array<std::string_view, 18> kFieldNames{
  "key", "status", "layer", "owner", "subject", "relation", "object", "source", "scope", "task_key", "claim_key",
  "title", "kind",
  "payload", "result", "statement", "content", "summary",
};
// clang-format on

constexpr std::size_t index_of(auto enumerator) { return static_cast<std::size_t>(enumerator); }
constexpr bool is_indexed(Field field) { return field < Field::kTitle; }
constexpr bool is_opaque(Field field) { return field >= Field::kPayload; }

// By field: its place from 1, or 0 if it is not among them.
constexpr auto places_among(std::span<const Field> fields) {
  std::array<std::uint8_t, kFieldNames.size()> places = {};
  std::uint8_t place = 0;
  for (const Field field : fields) places[index_of(field)] = ++place;
  return places;
}

struct Schema {
  std::string_view name;          // in the plural
  std::span<const Field> fields;  // the key, then any status or layer, then the rest
  std::string_view score = {};
  std::span<const std::string_view> standings = {};  // its statuses or layers, best first
  std::size_t default_standing = 0;
  std::array<std::uint8_t, kFieldNames.size()> places = places_among(fields);

  [[nodiscard]] constexpr std::optional<std::size_t> slot_of(Field field) const {
    const std::size_t place = places[index_of(field)];
    return place == 0 ? std::nullopt : std::optional(place - 1);
  }
  // Throws std::invalid_argument for one that it lacks.
  [[nodiscard]] std::size_t standing_of(std::string_view text) const;
};

namespace schemas {
using enum Field;

inline constexpr Field kOfTasks[] = {kKey, kStatus, kTitle, kOwner, kPayload, kResult};
inline constexpr Field kOfClaims[] = {kKey, kStatus, kSubject, kRelation, kObject, kStatement};
inline constexpr Field kOfEvidence[] = {kKey, kEvidenceKind, kSource, kTaskKey, kClaimKey, kContent};
inline constexpr Field kOfDecisions[] = {kKey, kStatus, kTaskKey, kClaimKey, kSummary};
inline constexpr Field kOfMemories[] = {kKey, kLayer, kScope, kTaskKey, kClaimKey, kContent};
inline constexpr Field kOfEntities[] = {kKey, kPayload};
inline constexpr Field kOfTriples[] = {kKey, kSubject, kRelation, kObject, kPayload};

inline constexpr std::string_view kTaskStatuses[] = {"in_progress", "open", "blocked", "completed",
                                                     "cancelled"};
inline constexpr std::string_view kClaimStatuses[] = {"confirmed", "supported", "proposed", "disputed",
                                                      "rejected"};
inline constexpr std::string_view kDecisionStatuses[] = {"selected", "pending", "superseded", "rejected"};
inline constexpr std::string_view kLayers[] = {"procedural", "semantic", "episodic", "working"};

inline constexpr Schema kByKind[kKindCount] = {
    {"tasks", kOfTasks, "confidence", kTaskStatuses, 1},
    {"claims", kOfClaims, "confidence", kClaimStatuses, 2},
    {"evidence", kOfEvidence, "confidence"},
    {"decisions", kOfDecisions, "confidence", kDecisionStatuses, 1},
    {"memories", kOfMemories, "importance", kLayers, 3},
    {"entities", kOfEntities},
    {"triples", kOfTriples},
};
}  // namespace schemas

constexpr const Schema& schema_of(Kind kind) { return schemas::kByKind[index_of(kind)]; }

// Also a change to a record, since it knows which of its fields were given. Empty text is an unset field.
// A setter throws std::invalid_argument for what the kind cannot hold.
class Record {
 public:
  explicit Record(Kind kind);

  Record& set(Field field, std::string text);
  Record& set_priority(std::int64_t priority);
  Record& set_score(double score);

  [[nodiscard]] Kind kind() const { return kind_; }
  // Counts from 1 in each kind, in the order of first writes.
  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] std::string_view key() const { return texts_[0]; }
  [[nodiscard]] std::string_view text(Field field) const {
    const std::optional<std::size_t> slot = schema_of(kind_).slot_of(field);
    return slot ? text_at(*slot) : std::string_view();
  }
  [[nodiscard]] std::string_view text_at(std::size_t slot) const { return texts_[slot]; }
  // The place of its status or layer among the schema's.
  [[nodiscard]] std::size_t standing() const { return standing_; }
  [[nodiscard]] std::int64_t priority() const { return priority_; }
  // Its confidence or, of a memory, its importance.
  [[nodiscard]] double score() const { return score_; }

  [[nodiscard]] bool reads_like(const Record& other) const;

  void append_to(std::string& bytes) const;
  // Consumes one record from the front. Throws std::invalid_argument.
  static Record read_from(std::string_view& bytes);

 private:
  friend class Table;
  static constexpr std::size_t kSlots = 6, kPriorityBit = 6, kScoreBit = 7;

  [[nodiscard]] bool is_given(std::size_t bit) const { return (given_ >> bit & 1) != 0; }
  void give(std::size_t bit) { given_ = static_cast<std::uint8_t>(given_ | 1U << bit); }
  void take(const Record& change);
  [[nodiscard]] std::size_t weight() const;

  Kind kind_;
  std::uint8_t given_ = 0;
  std::uint8_t standing_;
  std::uint32_t id_ = 0;
  std::uint64_t revision_ = 0;
  std::int64_t priority_ = 0;
  double score_ = 0;
  std::array<std::string, kSlots> texts_;
};

// A kind ignores the fields that it lacks. A task's `task_key` is its key, and so is a claim's `claim_key`.
struct Filter {
  // Without one, the five intelligence kinds; or only claims, given a subject, a relation or an object.
  std::optional<Kind> kind = {};
  std::vector<std::pair<Field, std::string>> equal = {};
  std::string key_prefix = {};
  double min_confidence = 0;
  double min_importance = 0;

  [[nodiscard]] const std::string* wanted(Field field) const;
  [[nodiscard]] bool covers(Kind kind) const;
  [[nodiscard]] double min_score(Kind of) const {
    return of == Kind::kMemory ? min_importance : min_confidence;
  }
};

// A filter as it applies to one kind. The filter must outlive it.
struct Match {
  struct Term {
    std::size_t slot;
    std::string_view text;
  };

  Match(Kind kind, const Filter& filter);
  [[nodiscard]] bool operator()(const Record& record) const;

  std::vector<Term> terms;
  std::string_view key_prefix;
  double min_score;
};

}  // namespace agentcore::knowledge
