// Binds the library's batch reader for python/flowtrain/batches.py.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "nodes/common/errors.h"
#include "nodes/library/runner.h"

namespace flowtrain {
namespace {

namespace nb = nanobind;

/// Releases the interpreter's lock for its lifetime.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is ending, and has begun to unwind this daemon thread. Unwinding out of a destructor would abort.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Calls `wait` until it returns true, without the interpreter's lock. Between the calls, Python's signal handlers run,
/// and what they raise is thrown.
template <class Wait>
void wait_for_python(const Wait& wait) {
  while (true) {
    if (const Unlocked unlocked; wait(std::chrono::milliseconds(50))) return;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

/// Counts the readers that exist or are being opened. Each may have threads at work.
std::atomic<int> live_readers = 0;

struct CountedReader {
  CountedReader() { ++live_readers; }
  CountedReader(const CountedReader&) = delete;
  CountedReader& operator=(const CountedReader&) = delete;
  ~CountedReader() {
    batches.reset();
    --live_readers;
  }

  std::optional<BatchReader> batches;
};

/// Python has finished by now. Static objects must not be destroyed under threads that still use them.
void end_before_static_objects(int status, void* /*unused*/) {
  if (live_readers == 0) return;
  std::fflush(nullptr);
  _exit(status);
}

template <class Value>
nb::object view_of(std::span<const Value> values, const nb::capsule& owner) {
  static constexpr Value none = 0;  // An empty span may point nowhere, which NumPy takes for a wish to allocate.
  return nb::cast(nb::ndarray<nb::numpy, const Value>(values.empty() ? &none : values.data(), {values.size()}, owner));
}

class Reader {
 public:
  /// Learning a vocabulary cannot be stopped, so after Ctrl-C it goes on in the background and is then thrown away.
  Reader(const std::string& job, const std::vector<std::string>& sets, const std::string& position,
         const std::string& plugins) {
    const auto opened = std::make_shared<CountedReader>();
    std::packaged_task<void()> open(
        [=] { opened->batches = Runner(job, {.sets = sets, .plugins = plugins}).batches(position); });
    std::future<void> result = open.get_future();
    std::thread(std::move(open)).detach();
    wait_for_python([&](auto time) { return result.wait_for(time) == std::future_status::ready; });
    result.get();
    reader_ = opened;
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { close(); }

  nb::object next(int rank, int ranks) {
    wait_for_python([&](auto time) { return batches().wait_for(time); });
    const std::optional<TrainingBatch> batch = batches().next();
    if (!batch) return nb::none();
    using Owner = std::shared_ptr<const void>;
    const nb::capsule owner(new Owner(batch->owner), [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
    nb::dict parts;
    parts["source"] = nb::make_tuple(view_of(batch->source.ids, owner), view_of(batch->source.offsets, owner));
    parts["target"] = nb::make_tuple(view_of(batch->target.ids, owner), view_of(batch->target.offsets, owner));
    parts["starts"] = view_of(batch->starts, owner);
    parts["scored"] = view_of(batch->scored, owner);
    parts["unscored"] = view_of(batch->unscored, owner);
    parts["share"] = batches().share(rank, ranks);
    parts["step"] = batch->step;
    parts["rate"] = batch->rate;
    parts["tokens"] = batch->scored_tokens;
    parts["continues"] = batch->continues;
    parts["position"] = batches().position();
    return parts;
  }

  nb::bytes decode(const std::vector<int32_t>& ids, bool source) const {
    const std::string text = source ? batches().decode_source(ids) : batches().decode_target(ids);
    return nb::bytes(text.data(), text.size());
  }

  void close() {
    // A forked process has none of the threads that a reader would wait for.
    if (getpid() != process_) {
      new (&reader_) std::shared_ptr<CountedReader>();
      return;
    }
    const Unlocked unlocked;
    reader_.reset();
  }

  BatchReader& batches() const {
    if (!reader_ || !reader_->batches) throw UsageError("these Batches are closed.\n  Make new ones, from a position.");
    return *reader_->batches;
  }

 private:
  std::shared_ptr<CountedReader> reader_;
  pid_t process_ = getpid();
};

void raise_in_python(const char* type, std::string_view message) {
  // A file's name in the message need not be UTF-8.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  const nb::object error = nb::module_::import_("flowtrain.errors").attr(type);
  PyErr_SetObject(error.ptr(), text.ptr());
}

void translate_exception(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UsageError& error) {
    raise_in_python("UsageError", error.what());
  } catch (const std::runtime_error& error) {
    raise_in_python("Error", error.what());
  }
}

void bind(nb::module_& module) {
  // Handlers run in the reverse of their order, so this one is registered last, as Python ends.
  Py_AtExit([] { on_exit(end_before_static_objects, nullptr); });
  nb::set_leak_warnings(false);  // A daemon thread may still hold a reader as Python ends.
  nb::register_exception_translator(translate_exception);
  nb::class_<Reader>(module, "Reader")
      .def(nb::init<const std::string&, const std::vector<std::string>&, const std::string&, const std::string&>())
      .def("next", &Reader::next)
      .def("decode", &Reader::decode)
      .def("close", &Reader::close)
      .def("profile", [](const Reader& reader) { return reader.batches().profile(); })
      .def_prop_ro("source_vocabulary_size",
                   [](const Reader& reader) { return reader.batches().source_vocabulary_size(); })
      .def_prop_ro("target_vocabulary_size",
                   [](const Reader& reader) { return reader.batches().target_vocabulary_size(); });
}

}  // namespace
}  // namespace flowtrain

NB_MODULE(_native, module) { flowtrain::bind(module); }
