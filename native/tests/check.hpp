// TEST, CHECK and CHECK_EQ. A failed check ends its test, and the other tests go on.
#pragma once

#include <optional>
#include <string>
#include <type_traits>

namespace check {

bool add(const char* file, const char* name, void (*body)());
[[noreturn]] void fail(const char* file, int line, const std::string& message);

template <class T>
std::string show(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return std::to_string(static_cast<int>(value));
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::to_string(value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? show(*value) : "nothing";
  } else {
    return '"' + std::string(value) + '"';
  }
}

void equal(const auto& actual, const auto& expected, const char* text, const char* file, int line) {
  if (actual != expected) fail(file, line, text + (" is " + show(actual)) + ", not " + show(expected));
}

// The exception that `action` throws, if it does.
template <class Error>
std::optional<Error> thrown(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

}  // namespace check

#define TEST(name)                                                    \
  static void name();                                                 \
  static const bool name##_added = check::add(__FILE__, #name, name); \
  static void name()

#define CHECK(...) ((__VA_ARGS__) ? void() : check::fail(__FILE__, __LINE__, #__VA_ARGS__ " is false"))
#define CHECK_EQ(actual, expected) check::equal(actual, expected, #actual, __FILE__, __LINE__)
