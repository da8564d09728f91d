// Tells TSan what absl::Mutex does inside a library that it can't see into. Without this, all that
// such a mutex guards would seem to race. These definitions take the place of the library's.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <absl/synchronization/mutex.h>

extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);

namespace {

// The library's version of the function that calls this.
template <typename Signature>
[[gnu::noinline]] Signature* Original() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

// The library evaluates the conditions of waiters, holding the mutex where TSan can't see it.
class EvaluatingConditions {
 public:
  EvaluatingConditions() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
  EvaluatingConditions(const EvaluatingConditions&) = delete;
  EvaluatingConditions& operator=(const EvaluatingConditions&) = delete;
  ~EvaluatingConditions() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
};

}  // namespace

void absl::Mutex::lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static const auto kOriginal = Original<void(Mutex*)>();
  kOriginal(this);
  __tsan_acquire(this);
}

void absl::Mutex::unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static const auto kOriginal = Original<void(Mutex*)>();
  __tsan_release(this);
  const EvaluatingConditions evaluating;
  kOriginal(this);
}

bool absl::Mutex::AwaitCommon(const Condition& cond, synchronization_internal::KernelTimeout t) {
  static const auto kOriginal = Original<bool(Mutex*, const Condition&, decltype(t))>();
  __tsan_release(this);
  const EvaluatingConditions evaluating;
  const bool holds = kOriginal(this, cond, t);
  __tsan_acquire(this);
  return holds;
}

bool absl::Mutex::LockWhenCommon(const Condition& cond, synchronization_internal::KernelTimeout t,
                                 bool write) {
  static const auto kOriginal = Original<bool(Mutex*, const Condition&, decltype(t), bool)>();
  const EvaluatingConditions evaluating;
  const bool holds = kOriginal(this, cond, t, write);
  __tsan_acquire(this);
  return holds;
}
