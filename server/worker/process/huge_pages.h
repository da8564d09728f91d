#pragma once

namespace census {

// Moves this process's large anonymous mappings onto huge pages, where the kernel has them. Copying
// and freeing page tables is much of what a child costs, and a huge page is one entry for 512.
void UseHugePages();

}  // namespace census
