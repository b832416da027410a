// Include this first. The recursions are unrolled or written in vectors already, and GCC's own
// vectors would make them slower both to run and to build.
#pragma once

#ifdef PLAIN_C
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O2", "no-tree-vectorize", "no-tree-loop-distribute-patterns", "no-math-errno")
// For a function that does want them, as one must that calls `vsqrt`.
#define AUTO_VECTORISED \
    static __attribute__((noinline, optimize("O2", "tree-vectorize", "no-math-errno")))
#else
#define AUTO_VECTORISED static __attribute__((noinline))
#endif
