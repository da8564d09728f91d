// Grades how alike two implementations are, from their probes.

#pragma once

#include <string>

#include "server/core/discrepancies.h"

namespace census {

// One side of a diff. Its probes are whole and valid, and each output holds an array.
struct Examined {
  v1::Member member;
  wire::Probing probing;
};

// The verdict, with the first difference but not yet where it begins.
v1::Diff Judge(const Examined& a, const Examined& b, double tolerance);

// Whether the verdict is "the same", with or without exceptions.
bool AgreeAtUnitScale(const v1::Diff& diff);

// Softens a verdict of different, if the sides agree in some variant, and returns whether it did.
// `a` and `b` have the probes of every variant.
bool Reconsider(const wire::Probing& a, const wire::Probing& b, bool have_one_layout,
                double tolerance, v1::Diff& diff);

// For sides that agree, says which weights correspond, and whether one checkpoint would mean two
// things. `is_read_differently` says that the planned probes have shown that it would.
void JudgeLayouts(const Examined& a, const Examined& b, bool is_read_differently, double tolerance,
                  v1::Diff& diff);

// Adds what the planned probes showed to a diff, and gives it the verdict that follows. Where
// `overrules`, they compared the sides with better matched weights than the battery's probes did.
void Amend(const Hearing& hearing, const v1::Diff& planned, bool overrules, v1::Diff& diff);

// Gives a verdict to the planned comparison of two versions.
void JudgeVersions(v1::Diff& diff);

// The relative gap that is put down to rounding.
double ToleranceFor(const Examined& a, const Examined& b);

}  // namespace census
