// Differences between byte strings: always right, and small for the changes that states really see.
#include "agentcore/splice.hpp"

#include <random>

#include "check.hpp"

// Uses the engine directly, because the standard distributions differ between libraries.
static std::string noise(std::mt19937& random, std::size_t size, unsigned alphabet = 256) {
  std::string text(size, '\0');
  for (char& byte : text) byte = static_cast<char>(random() % alphabet);
  return text;
}

// Chat messages `first` to `last`, which share most of their wording.
static std::string messages(int first, int last) {
  std::string text;
  for (int n = first; n <= last; ++n) {
    text += R"({"role": "assistant", "tool_calls": [], "metadata": {}, "content": "Your order number )";
    text += std::to_string(n * 7919) + R"( has left our warehouse."})";
  }
  return text;
}

struct Cost {
  std::size_t splices = 0;
  std::size_t inserted = 0;
};

// Also checks that the splices give `after`.
static Cost cost(std::string before, const std::string& after) {
  Cost total;
  for (const agentcore::Splice& splice : agentcore::difference(before, after)) {
    CHECK(splice.offset + splice.removed <= before.size());
    before.replace(splice.offset, splice.removed, splice.inserted);
    total = {total.splices + 1, total.inserted + splice.inserted.size()};
  }
  CHECK(before == after);
  return total;
}

TEST(splices_turn_any_text_into_any_edit_of_it) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const unsigned alphabet = round % 3 == 0 ? 256 : 2;  // two letters make for false matches
    std::string before = noise(random, random() % 600, alphabet);
    if (round % 4 == 0) before += before;
    std::string after = before;
    for (auto edits = random() % 6; edits > 0; --edits) {
      const std::size_t from = random() % (before.size() + 1), size = random() % 100;
      const std::string piece = random() % 2 ? before.substr(from, size) : noise(random, size, alphabet);
      const std::size_t at = random() % (after.size() + 1);
      after.replace(at, random() % 100, piece);
    }
    cost(before, after);
    cost(after, before);
  }
}

TEST(equal_texts_need_no_splice) {
  CHECK_EQ(cost("", "").splices, 0u);
  CHECK_EQ(cost(messages(1, 9), messages(1, 9)).splices, 0u);
}

TEST(an_empty_text_takes_one_splice_either_way) {
  CHECK_EQ(cost("", messages(1, 9)).splices, 1u);
  CHECK_EQ(cost(messages(1, 9), "").splices, 1u);
}

TEST(an_append_stores_only_the_new_item) {
  const Cost append = cost(messages(1, 200), messages(1, 201));
  CHECK_EQ(append.splices, 1u);
  CHECK_EQ(append.inserted, messages(201, 201).size());
}

TEST(a_sliding_window_stores_about_what_came_in) {
  for (const int slide : {1, 2, 10}) {
    const Cost window = cost(messages(1, 200), messages(1 + slide, 200 + slide));
    CHECK(window.inserted <= 2 * messages(201, 200 + slide).size());
  }
}

TEST(edits_in_the_middle_store_only_themselves) {
  std::mt19937 random(2);
  const std::string before = noise(random, 50'000);
  std::string after = before;
  after.replace(40'000, 3, "longer");
  after.erase(20'000, 5'000);
  after.insert(10'000, "new");
  const Cost edits = cost(before, after);
  CHECK_EQ(edits.splices, 3u);
  CHECK_EQ(edits.inserted, 9u);
}

TEST(a_phrase_from_far_ahead_does_not_cost_the_text_in_between) {
  std::mt19937 random(3);
  const std::string before = noise(random, 50'000);
  CHECK_EQ(cost(before, before.substr(45'000, 100) + before + '!').inserted, 101u);
}

TEST(an_append_under_a_changed_count_stores_about_the_new_item) {
  for (const int count : {9, 50, 99, 200}) {
    const Cost append =
        cost(std::to_string(count) + messages(1, count), std::to_string(count + 1) + messages(1, count + 1));
    CHECK_EQ(append.splices, 2u);
    CHECK(append.inserted <= 3 + messages(count + 1, count + 1).size());
  }
}
