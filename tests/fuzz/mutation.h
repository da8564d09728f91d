#pragma once

#include <random>

#include <google/protobuf/message.h>

// libFuzzer's own mutation of raw bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace census::fuzz {

// Changes, adds or clears one field at any depth. Changing bytes would mostly break their lengths.
void Mutate(google::protobuf::Message& message, std::minstd_rand& random);

}  // namespace census::fuzz
