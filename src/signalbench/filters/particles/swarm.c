/* A bootstrap filter whose particles each have parameters of their own; see swarm.py. */
#include "unguided.h"

#include "step.h"

void begin(Filter *f) { draw_first(f); }

/* Filter one row and resample at once, so that the caller can give each particle its ancestor's
 * parameters. Finds the row's log density. */
void step_and_resample(Filter *f, double *log_density) {
    Cloud *c = &f->cloud;
    const Reading r = reading_at(&f->series, c->now.row);
    c->now.log_normaliser = 0;
    assimilate(f, &r, c->now.row > 0);
    resample(c);
    *log_density = c->now.log_normaliser;
}
