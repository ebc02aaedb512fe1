// Runs the tests: all of them, or those whose file or name contains the argument.
#include "check.hpp"

#include <cstdio>
#include <exception>
#include <vector>

namespace check {
namespace {

struct Test {
  std::string file;
  std::string name;
  void (*body)();
};

// Not a std::exception, so that a driver can't take it for a node's error.
struct Failure {
  std::string message;
};

std::vector<Test>& tests() {
  static std::vector<Test> all;
  return all;
}

bool passes(const Test& test) {
  try {
    test.body();
    return true;
  } catch (const Failure& failure) {
    std::printf("FAILED %s\n  %s\n", test.name.c_str(), failure.message.c_str());
  } catch (const std::exception& error) {
    std::printf("FAILED %s\n  threw: %s\n", test.name.c_str(), error.what());
  }
  return false;
}

}  // namespace

bool add(const char* file, const char* name, void (*body)()) {
  const std::string path = file;
  tests().push_back({path.substr(path.find_last_of("/\\") + 1), name, body});
  return true;
}

void fail(const char* file, int line, const std::string& message) {
  throw Failure{file + (':' + std::to_string(line)) + ": " + message};
}

}  // namespace check

int main(int argc, char** argv) {
  const std::string wanted = argc > 1 ? argv[1] : "";
  int passed = 0;
  int failed = 0;
  for (const check::Test& test : check::tests()) {
    if ((test.file + ' ' + test.name).find(wanted) == std::string::npos) continue;
    ++(check::passes(test) ? passed : failed);
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
}
