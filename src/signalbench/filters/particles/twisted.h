/* What the twisted filters share, given their `Guide`, `Twist`, `twist_of` and `propose`. Without a
 * guide, they are the bootstrap filter. */
#pragma once

_Static_assert(draw_state_parts == 1, "no twist fits a transition of counts");

typedef Twist Proposal;

int64_t guide_row_size(void) { return sizeof(Guide) / sizeof(double); }

INLINE int steers(const Filter *f, UNUSED const Reading *r) { return f->guide != NULL; }

INLINE Proposal proposal_for(const Filter *f, const Reading *r) {
    return twist_of(&f->series, f->guide, r ? f->cloud.now.row + 1 : 0);
}

#include "monitor.h"

/* A twisted cloud has seen later rows, so it predicts nothing. */
static void predict_roughly(UNUSED const Filter *f, UNUSED Row row, UNUSED uint64_t *stream,
                            UNUSED int resampled, UNUSED Record *record) {}

#include "paths.h"
