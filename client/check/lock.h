// census.lock, as docs/how-to/ci.md describes it. All of it throws Error, with the line.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "census/v1/submission.pb.h"

namespace census::client {

inline constexpr int kLockVersion = 2;

// PATH:SYMBOL, and "#2" for the second entry of that name.
std::string NameOf(const v1::Declaration& declaration);

// What was approved of one implementation.
struct Locked {
  // Its path, symbol and label.
  v1::Declaration identity;
  // To find the approved code by.
  std::string code_sha;
  std::string arguments;
  // As DeclaredHash. Version 1 has neither this nor a record.
  std::string declared;
  // As DeclaredNames.
  std::vector<std::string> declared_names;
  std::optional<v1::Record> record;
};

struct Lock {
  int version = kLockVersion;
  std::string battery;
  // By their names.
  std::map<std::string, Locked> implementations;
};

// "(dim=8)(x:3/float/float32)"
std::string ArgumentsText(const v1::Arguments& arguments);

// Of the declared values and probes, whatever the arguments are called. Empty if there are none.
std::string DeclaredHash(const v1::Declaration& declaration);

// Of the declared arguments, in the order of their values in that hash.
std::vector<std::string> DeclaredNames(const v1::Declaration& declaration);

// Whether it declares what was locked, under the same names or under ones that the locked code
// didn't have. Requires a record.
bool DeclaresAsLocked(const v1::Declaration& declaration, const Locked& locked);

// Errors cite `name` as their file.
Lock ParseLock(std::string_view text, const std::string& name);

// In the newest version, so each entry needs a record.
std::string LockText(const Lock& lock);

// Of text with the marks of a merge conflict: in each conflict, the common ancestor's lines where
// git has shown them, and else the first side's.
std::string BeforeConflicts(std::string_view text);

// Requires that a comparison of `fresh`'s code with `approved` found nothing. Puts back the
// approved numbers, so that rounding on another machine doesn't show in a review.
void KeepNumbers(const v1::Record& approved, v1::Record& fresh);

}  // namespace census::client
