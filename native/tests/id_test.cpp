// Journals store these ids. If a value here changes, threads that users have saved no longer resume.
#include "driver.hpp"

static std::string spell(Id id) {
  const auto text = id.text();
  return {text.begin(), text.end()};
}

TEST(an_id_is_spelt_like_a_uuid) {
  CHECK_EQ(spell({0x0123456789abcdef, 0xfedcba9876543210}), "01234567-89ab-cdef-fedc-ba9876543210");
}

TEST(derived_ids_never_change) {
  CHECK_EQ(spell(Id{}.derive(0)), "48218226-ff3c-d4bf-33fe-8bd4f9c57863");
  CHECK_EQ(spell(Id{1, 2}.derive(UINT64_MAX)), "19438ae6-b813-b33f-bebc-a505ffcdd9a8");
  CHECK_EQ(spell(Id{1, 2}.derive(Id{3, 4})), "a7b186c8-20f2-bfdf-3292-45651c337960");
  CHECK_EQ(spell(Id{}.derive("agent")), "e0350d9e-18ce-456b-d1d7-ac551c8de1cf");
  CHECK_EQ(spell(Id{}.derive("longer than a word, caf\xc3\xa9")), "f84a0d09-f883-b584-6c34-c30cfefa6dd6");
}

TEST(the_ids_of_a_run_never_change) {
  Flow flow{{"a", "ask"}};
  flow.sends("a", {{"worker", "1"}, {"worker", "2"}});
  flow.asks("ask");
  History history;
  Driver driver(flow, history, {}, Id{}.derive("thread"));
  driver.start();
  CHECK_EQ(spell(driver.run.checkpoint()), "00000000-0003-6766-e1d7-fc42ba28a18f");
  CHECK_EQ(spell(driver.run.task_id(driver.task("ask"))), "4e74b3f3-c60f-a769-fdf0-0962b7c4e96b");
  CHECK_EQ(spell(driver.run.task_id(driver.task("worker:2"))), "450787a5-a53d-7bd3-678a-70d2d06562cd");
  CHECK_EQ(spell(driver.run.activation(driver.task("ask"))), "b973755a-3d15-625d-baaf-3fa522bb1238");
  CHECK_EQ(spell(driver.run.activation(driver.task("worker:2"))), "3a72fc1e-3b26-aca5-eb11-af953d9b6b0f");
}

TEST(texts_that_differ_only_in_padding_or_split_get_different_ids) {
  CHECK(Id{}.derive("a") != Id{}.derive(std::string_view("\0a", 2)));
  CHECK(Id{}.derive("ab").derive("c") != Id{}.derive("a").derive("bc"));
}

TEST(checkpoint_ids_sort_by_age) {
  const Id origin = Id{}.derive("thread");
  for (std::uint64_t ordinal = 1; ordinal < 1ull << 47; ordinal += ordinal / 3 + 1)
    CHECK(spell(checkpoint_id(origin, ordinal)) < spell(checkpoint_id(origin, ordinal + 1)));
}
