// Grades how alike two implementations are, from their probes.

#pragma once

#include <string>

#include "server/core/messages.h"

namespace census {

// One side of a diff. Its probes are whole and valid, and each output holds an array.
struct Examined {
  v1::Member member;
  wire::Probing probing;
};

// The verdict, with the first difference but not yet where it begins.
v1::Diff Judge(const Examined& a, const Examined& b);

// Softens a verdict of different, if the sides agree under another way to assign weights.
void Reconsider(const Examined& a, const Examined& b, const wire::Probing& variants_a,
                const wire::Probing& variants_b, v1::Diff& diff);

// The relative gap that is put down to rounding.
double ToleranceFor(const Examined& a, const Examined& b);

}  // namespace census
