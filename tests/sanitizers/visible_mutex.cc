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

// Whoever lets go of a mutex still evaluates the conditions of its waiters, and holds it meanwhile.
class LettingGo {
 public:
  explicit LettingGo(absl::Mutex* mutex) {
    __tsan_release(mutex);
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
  }
  LettingGo(const LettingGo&) = delete;
  LettingGo& operator=(const LettingGo&) = delete;
  ~LettingGo() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
};

}  // namespace

void absl::Mutex::lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static const auto kOriginal = Original<void(Mutex*)>();
  kOriginal(this);
  __tsan_acquire(this);
}

void absl::Mutex::unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static const auto kOriginal = Original<void(Mutex*)>();
  const LettingGo letting_go(this);
  kOriginal(this);
}

bool absl::Mutex::AwaitCommon(const Condition& cond, synchronization_internal::KernelTimeout t) {
  static const auto kOriginal = Original<bool(Mutex*, const Condition&, decltype(t))>();
  const LettingGo letting_go(this);
  const bool holds = kOriginal(this, cond, t);
  __tsan_acquire(this);
  return holds;
}
