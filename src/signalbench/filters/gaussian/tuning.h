// Include this first. The recursions are unrolled or written in vectors already, and GCC's own
// vectors would make them slower both to run and to build.
#pragma once

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O2", "no-tree-vectorize", "no-tree-loop-distribute-patterns", "no-math-errno")
#endif
