// census.lock, as docs/how-to/ci.md describes it.

#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "census/v1/service.pb.h"

namespace census::client {

// What one implementation does.
struct Locked {
  // PATH:SYMBOL, and "#2" for the second entry of that name.
  std::string Name() const;

  std::string path;
  std::string symbol;
  std::string label;
  // To find the old code by. Neither is compared.
  std::string code_sha;
  std::string arguments;
  // Such as "tuple of float32".
  std::string returns;
  // By "init.NAME" or "call.NAME", as Python.
  std::map<std::string, std::string> defaults;
  std::set<std::string> findings;
  // By probe.
  std::map<std::string, v1::Sketch> sketches;
};

struct Lock {
  std::string battery;
  // By their names.
  std::map<std::string, Locked> implementations;
};

// `member` has the one source that it is for.
Locked LockedOf(const v1::Member& member,
                const google::protobuf::RepeatedPtrField<v1::Sketch>& sketches);

// "ignores argument mask"
std::string FindingName(const v1::Finding& finding);

// Throws Error, with the line.
Lock ReadLock(const std::filesystem::path& file);

std::string LockText(const Lock& lock);

}  // namespace census::client
