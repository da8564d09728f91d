// Included first in every sanitized file. Under a sanitizer, the headers of Abseil and Protobuf
// would lay out their classes otherwise than the libraries that we link were built with.

#pragma once

#include <absl/base/config.h>

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
