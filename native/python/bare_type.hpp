// C++ classes as bare CPython types, for the objects that every run or every node call makes.
//
// Making a pybind11 instance, or calling one of its methods, costs about as much as a step. These types take
// only positional arguments, have no overloads and cannot be subclassed, and so cost next to nothing.
#pragma once

#include <functional>
#include <new>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "cpython.hpp"

namespace agentcore::python {

// Runs the body of a function that Python has called: returns a new reference, or null with the error set.
PyObject* guarded(const auto& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return py::none().release().ptr();
    } else if constexpr (std::is_base_of_v<py::object, decltype(body())>) {
      return body().release().ptr();
    } else {
      return py::cast(body()).release().ptr();
    }
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <class T>
T argument(py::handle given) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return utf8_of(given);
  } else {
    try {
      return given.cast<T>();
    } catch (const py::cast_error&) {
      throw py::type_error("expected " + py::type_id<T>() + ", not " + std::string(py::repr(given)));
    }
  }
}

template <class... Parameters>
decltype(auto) with_arguments(PyObject* const* given, Py_ssize_t count, const auto& function) {
  if (count != sizeof...(Parameters)) throw py::type_error("wrong number of arguments");
  return [&]<std::size_t... index>(std::index_sequence<index...>) {
    return function(argument<std::decay_t<Parameters>>(given[index])...);
  }(std::index_sequence_for<Parameters...>{});
}

// T shows its references to the cycle collector with `traverse`. It needs a `clear` only if it can be in a
// cycle that passes through no ordinary Python object.
template <class T>
class BareType {
 public:
  // With `Parameters`, Python can call the type to make one. `name` and `members` must last for good.
  template <class... Parameters>
  static void bind(py::module_& module, const char* name, PyType_Slot members = {}) {
    std::vector<PyType_Slot> slots{{Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                                   {Py_tp_traverse, reinterpret_cast<void*>(traverse)}};
    unsigned flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE;
    if constexpr (sizeof...(Parameters) > 0) {
      slots.push_back({Py_tp_new, reinterpret_cast<void*>(construct<Parameters...>)});
    } else {
      flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION;
    }
    if constexpr (requires(T& body) { body.clear(); }) {
      slots.push_back({Py_tp_clear, reinterpret_cast<void*>(clear)});
    }
    slots.insert(slots.end(), {members, {}});
    PyType_Spec spec{name, sizeof(Object), 0, flags, slots.data()};
    const py::handle type = own(PyType_FromSpec(&spec)).release();
    type_ = reinterpret_cast<PyTypeObject*>(type.ptr());
    module.attr(type.attr("__name__")) = type;
  }

  template <class... Arguments>
  static py::object make(Arguments&&... arguments) {
    Object* object = PyObject_GC_New(Object, type_);
    if (object == nullptr) throw py::error_already_set();
    try {
      new (object->body) T(std::forward<Arguments>(arguments)...);
    } catch (const std::exception&) {
      release(object);
      throw;
    }
    PyObject_GC_Track(object);
    return own(&object->head);
  }

  // Throws TypeError for an object of another type.
  static T& of(py::handle object) {
    if (!Py_IS_TYPE(object.ptr(), type_)) refuse();
    return body(object.ptr());
  }

  // `function` is a member function of T, or takes a T& first.
  template <auto function>
  static PyMethodDef method(const char* name) {
    const auto entry = +[](PyObject* self, PyObject* const* given, Py_ssize_t count) {
      return guarded([&] {
        return forward(function, given, count, [self](auto&&... arguments) {
          return std::invoke(function, body(self), std::move(arguments)...);
        });
      });
    };
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)), METH_FASTCALL, nullptr};
  }

 private:
  struct Object {
    PyObject head;
    alignas(T) std::byte body[sizeof(T)];
  };

  static T& body(PyObject* self) {
    return *std::launder(reinterpret_cast<T*>(reinterpret_cast<Object*>(self)->body));
  }

  [[noreturn]] static void refuse() { throw py::type_error(std::string("expected a ") + type_->tp_name); }

  // These only read the parameters off a function's type.
  template <class Result, class... Parameters>
  static Result forward(Result (T::*)(Parameters...), const auto&... rest) {
    return with_arguments<Parameters...>(rest...);
  }
  template <class Result, class... Parameters>
  static Result forward(Result (T::*)(Parameters...) const, const auto&... rest) {
    return with_arguments<Parameters...>(rest...);
  }
  template <class Result, class... Parameters>
  static Result forward(Result (*)(T&, Parameters...), const auto&... rest) {
    return with_arguments<Parameters...>(rest...);
  }

  template <class... Parameters>
  static PyObject* construct(PyTypeObject*, PyObject* given, PyObject*) {
    return guarded([&] {
      return with_arguments<Parameters...>(PySequence_Fast_ITEMS(given), PyTuple_GET_SIZE(given),
                                           [](auto&&... arguments) { return make(std::move(arguments)...); });
    });
  }

  static int traverse(PyObject* self, visitproc visit, void* argument) {
    int result = visit(reinterpret_cast<PyObject*>(type_), argument);
    body(self).traverse([&](const py::object& held) {
      if (result == 0 && held) result = visit(held.ptr(), argument);
    });
    return result;
  }

  static int clear(PyObject* self) {
    body(self).clear();
    return 0;
  }

  static void deallocate(PyObject* self) {
    PyObject_GC_UnTrack(self);
    body(self).~T();
    release(self);
  }

  static void release(void* object) {
    PyObject_GC_Del(object);
    Py_DECREF(type_);
  }

  static inline PyTypeObject* type_ = nullptr;
};

}  // namespace agentcore::python
