#include "agentcore/knowledge/record.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace agentcore::knowledge {
namespace {

void put_number(std::string& bytes, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

std::string_view take_bytes(std::string_view& bytes, std::uint64_t size) {
  if (size > bytes.size()) throw std::invalid_argument("a record is cut short");
  const std::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
}

std::uint64_t take_number(std::string_view& bytes) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take_bytes(bytes, 1)[0]);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  throw std::invalid_argument("a number is too long");
}

[[noreturn]] void lacks(const Schema& schema, std::string_view field) {
  throw std::invalid_argument(std::string(schema.name).append(" have no ").append(field));
}

}  // namespace

std::size_t Schema::standing_of(std::string_view text) const {
  const auto found = std::ranges::find(standings, text);
  if (found != standings.end()) return index_of(found - standings.begin());
  std::string message("The ");
  message.append(kFieldNames[index_of(fields[1])]).append(" of ").append(name).append(" is one of ");
  for (const std::string_view standing : standings) message.append(standing).append(", ");
  throw std::invalid_argument(message.append("not '").append(text).append("'."));
}

Record::Record(Kind kind)
    : kind_(kind), standing_(static_cast<std::uint8_t>(schema_of(kind).default_standing)) {
  if (!schema_of(kind).standings.empty()) texts_[1] = schema_of(kind).standings[standing_];
}

Record& Record::set(Field field, std::string text) {
  const Schema& schema = schema_of(kind_);
  const std::optional<std::size_t> slot = schema.slot_of(field);
  if (!slot) lacks(schema, kFieldNames[index_of(field)]);
  if (field == Field::kStatus || field == Field::kLayer) {
    standing_ = static_cast<std::uint8_t>(schema.standing_of(text));
  }
  texts_[*slot] = std::move(text);
  give(*slot);
  return *this;
}

Record& Record::set_priority(std::int64_t priority) {
  if (kind_ != Kind::kTask) lacks(schema_of(kind_), "priority");
  priority_ = priority;
  give(kPriorityBit);
  return *this;
}

Record& Record::set_score(double score) {
  const Schema& schema = schema_of(kind_);
  if (schema.score.empty()) lacks(schema, "score");
  if (!(score >= 0 && score <= 1)) throw std::invalid_argument("a score is from 0 to 1");
  score_ = score;
  give(kScoreBit);
  return *this;
}

bool Record::reads_like(const Record& other) const {
  return priority_ == other.priority_ && score_ == other.score_ && texts_ == other.texts_;
}

void Record::take(const Record& change) {
  for (std::size_t slot = 0; slot < kSlots; ++slot) {
    if (change.is_given(slot)) texts_[slot] = change.texts_[slot];
  }
  if (change.is_given(1)) standing_ = change.standing_;
  if (change.is_given(kPriorityBit)) priority_ = change.priority_;
  if (change.is_given(kScoreBit)) score_ = change.score_;
  given_ |= change.given_;
}

std::size_t Record::weight() const {
  std::size_t bytes = 24;
  for (const std::string& text : texts_) bytes += 5 + text.size();
  return bytes;
}

// The kind, a bit for each field that was given, and those fields. Numbers and lengths are LEB128.
void Record::append_to(std::string& bytes) const {
  put_number(bytes, index_of(kind_));
  put_number(bytes, given_);
  for (std::size_t slot = 0; slot < kSlots; ++slot) {
    if (!is_given(slot)) continue;
    put_number(bytes, texts_[slot].size());
    bytes += texts_[slot];
  }
  if (is_given(kPriorityBit)) put_number(bytes, static_cast<std::uint64_t>(priority_));
  if (is_given(kScoreBit)) put_number(bytes, std::bit_cast<std::uint64_t>(score_));
}

Record Record::read_from(std::string_view& bytes) {
  const std::uint64_t kind = take_number(bytes), given = take_number(bytes);
  if (kind >= kKindCount || given > UINT8_MAX) throw std::invalid_argument("a record is of no known kind");
  Record record(static_cast<Kind>(kind));
  const Schema& schema = schema_of(record.kind_);
  for (std::size_t slot = 0; slot < kSlots; ++slot) {
    if ((given >> slot & 1) == 0) continue;
    if (slot >= schema.fields.size()) lacks(schema, "such field");
    const std::uint64_t size = take_number(bytes);
    record.set(schema.fields[slot], std::string(take_bytes(bytes, size)));
  }
  if (given >> kPriorityBit & 1) record.set_priority(static_cast<std::int64_t>(take_number(bytes)));
  if (given >> kScoreBit & 1) record.set_score(std::bit_cast<double>(take_number(bytes)));
  return record;
}

const std::string* Filter::wanted(Field field) const {
  const auto found = std::ranges::find(equal, field, &std::pair<Field, std::string>::first);
  return found == equal.end() ? nullptr : &found->second;
}

bool Filter::covers(Kind other) const {
  if (kind) return other == kind;
  const bool is_of_claims = wanted(Field::kSubject) || wanted(Field::kRelation) || wanted(Field::kObject);
  return is_of_claims ? other == Kind::kClaim : other < Kind::kEntity;
}

Match::Match(Kind kind, const Filter& filter)
    : key_prefix(filter.key_prefix), min_score(filter.min_score(kind)) {
  for (const auto& [field, text] : filter.equal) {
    if (!is_indexed(field)) throw std::invalid_argument("a filter takes only indexed fields");
    const bool is_own_key = (kind == Kind::kTask && field == Field::kTaskKey) ||
                            (kind == Kind::kClaim && field == Field::kClaimKey);
    if (const auto slot = schema_of(kind).slot_of(is_own_key ? Field::kKey : field))
      terms.push_back({*slot, text});
  }
}

bool Match::operator()(const Record& record) const {
  return record.score() >= min_score && record.key().starts_with(key_prefix) &&
         std::ranges::all_of(terms, [&](const Term& term) { return record.text_at(term.slot) == term.text; });
}

}  // namespace agentcore::knowledge
