#pragma once

#include "server/store/sql/database.h"

namespace census {

// Fills what the second step of the schema adds, from messages that SQL can't read.
void BackfillSecondStep(Transaction& sql);

}  // namespace census
