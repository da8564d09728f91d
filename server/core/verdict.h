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

// Softens a verdict of different, if the sides agree under another way to assign weights.
void Reconsider(const Examined& a, const Examined& b, const wire::Probing& variants_a,
                const wire::Probing& variants_b, double tolerance, v1::Diff& diff);

// Adds what the planned probes showed to a diff, and gives it the verdict that follows. Where
// `overrules`, they compared the sides with better matched weights than the battery's probes did.
void Amend(const Hearing& hearing, const v1::Diff& planned, bool overrules, v1::Diff& diff);

// Gives a verdict to the planned comparison of two versions.
void JudgeVersions(v1::Diff& diff);

// The relative gap that is put down to rounding.
double ToleranceFor(const Examined& a, const Examined& b);

}  // namespace census
