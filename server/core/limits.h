// Fixed limits. docs/reference/limits.md lists them for users.

#pragma once

#include <cstddef>
#include <cstdint>

#include "proto/support/file_limit.h"

namespace census::limits {

inline constexpr size_t kMiB = size_t{1} << 20U;

inline constexpr size_t kFileBytes = kMaxFileBytes;
inline constexpr size_t kUploadBytes = 8 * kFileBytes;
inline constexpr size_t kRequestBytes = 64 * kMiB;
// Of a caller who may only read.
inline constexpr size_t kReaderRequestBytes = kMiB;
// Of a request or a frame. An empty message takes two bytes to send, and a hundred to hold.
inline constexpr int64_t kFieldsPerMessage = 2'000'000;
inline constexpr int kNamesPerSubmission = 10'000;
inline constexpr int kFilesPerSubmission = 200'000;
inline constexpr int kJobsPerSubmission = 50'000;
inline constexpr size_t kNameBytes = 256;
inline constexpr size_t kPathBytes = 1024;
// Of a report, or the reason for a decision.
inline constexpr int kTextCharacters = 10'000;
inline constexpr size_t kExpressionBytes = 16384;
inline constexpr int kArrayRank = 8;
inline constexpr int kTupleDepth = 8;
// Of one input array, and of all outputs of a call together.
inline constexpr int64_t kElements = int64_t{1} << 22U;
// How many values of an output are stored. Digests cover all of them.
inline constexpr int kRecordedValues = 4096;
// Above this, an implementation is not probed.
inline constexpr int64_t kProbedParameters = int64_t{1} << 26U;
inline constexpr size_t kFrameBytes = 96 * kMiB;
// Of all the probes of one implementation.
inline constexpr size_t kProbeBytes = 128 * kMiB;
inline constexpr size_t kLogBytes = 4096;
// Of what a job says besides its values: messages, arguments, findings.
inline constexpr size_t kReplyTextBytes = 256 * size_t{1024};
// Of all that the scan of one submission finds.
inline constexpr size_t kScanBytes = 512 * kMiB;

inline constexpr size_t kScratchFileBytes = 64 * kMiB;
inline constexpr size_t kScratchBytes = 256 * kMiB;
inline constexpr int kScratchEntries = 1000;
inline constexpr int kJobThreads = 256;
inline constexpr int kJobDescriptors = 256;

}  // namespace census::limits
