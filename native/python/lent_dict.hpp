// A dict that users' code gets as its own, and that can serve again if that code only read it.
//
// Copying a dict and freeing the copy take time for every key. Most nodes neither change what they are given
// nor keep it, and then nobody can tell the same dict, brought up to date, from a new one.
#pragma once

#include <cstdint>
#include <utility>

#include "cpython.hpp"

namespace agentcore::python {

#if PY_VERSION_HEX < 0x030C0000

// Tells whether a dict has changed, by the version that CPython gives it at each change.
class ChangeDetector {
 public:
  void start(py::handle dict) { version_ = version_of(dict); }
  void stop(py::handle) {}
  [[nodiscard]] bool may_have_changed(py::handle dict) const { return version_of(dict) != version_; }

 private:
  static std::uint64_t version_of(py::handle dict) {
    return reinterpret_cast<PyDictObject*>(dict.ptr())->ma_version_tag;
  }

  std::uint64_t version_ = 0;
};

#else

// Tells whether a dict may have changed, by a dict watcher. All dicts share one count of changes, which needs
// no table. A change to another dict then costs this one a copy.
class ChangeDetector {
 public:
  void start(py::handle dict) {
    if (watcher() >= 0) PyDict_Watch(watcher(), dict.ptr());
    changes_at_start_ = changes_;
  }
  void stop(py::handle dict) {
    if (watcher() >= 0) PyDict_Unwatch(watcher(), dict.ptr());
  }
  [[nodiscard]] bool may_have_changed(py::handle) const {
    return watcher() < 0 || changes_ != changes_at_start_;
  }

 private:
  // Negative if other extensions have taken the few watchers that an interpreter has.
  static int watcher() {
    static const int id = [] {
      const int added = PyDict_AddWatcher(count_change);
      if (added < 0) PyErr_Clear();
      return added;
    }();
    return id;
  }

  static int count_change(PyDict_WatchEvent, PyObject*, PyObject*, PyObject*) {
    ++changes_;
    return 0;
  }

  static inline std::uint64_t changes_ = 0;
  std::uint64_t changes_at_start_ = 0;
};

#endif

class LentDict {
 public:
  explicit LentDict(py::object dict) : dict_(std::move(dict)) { detector_.start(dict_); }
  ~LentDict() { detector_.stop(dict_); }
  LentDict(const LentDict&) = delete;
  LentDict& operator=(const LentDict&) = delete;

  [[nodiscard]] const py::object& dict() const { return dict_; }

  // Whether the dict is as it was lent, and nobody else holds it. `holders` counts the lender's references.
  [[nodiscard]] bool is_reusable(Py_ssize_t holders = 1) const {
    return Py_REFCNT(dict_.ptr()) == holders && !detector_.may_have_changed(dict_);
  }

  // The lender's own change, to a dict that is new or reusable.
  void set(py::handle key, py::handle value) {
    detector_.stop(dict_);
    store(dict_, key, value);
    detector_.start(dict_);
  }

 private:
  py::object dict_;
  ChangeDetector detector_;
};

}  // namespace agentcore::python
