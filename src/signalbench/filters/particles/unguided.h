/* The bootstrap filter's proposal, which is the model's own transition. */
#pragma once

#include "filter.h"

typedef int Proposal;

INLINE int steers(UNUSED const Filter *f, UNUSED const Reading *r) { return 0; }

INLINE Proposal proposal_for(UNUSED const Filter *f, UNUSED const Reading *r) { return 0; }

INLINE vdouble propose(UNUSED const Proposal *proposal, UNUSED const vdouble *x,
                       UNUSED const vdouble *z, UNUSED uint64_t *stream, UNUSED vdouble *out) {
    return vsplat(0);
}
