/* Whole trajectories, drawn backwards through a stretch of the filter's history.
 *
 * A path steps back to its particle's ancestor, and then tries others by Metropolis moves that
 * propose from the filter's weights (Bunch and Godsill 2013). The cost hardly grows with the
 * number of particles, and a transition without a density leaves the ancestor in place. */
#pragma once

#define MOVES 2

/* Mirrors `_History` in particles.py. Entry r holds the cloud before row `first + r`. */
typedef struct {
    long first;
    double *x;          /* (rows, STATES, width) */
    double *cumulative; /* (rows, width) */
    int32_t *ancestors; /* (rows, width): of the particles after that row */
} History;

void remember(Filter *f, long until, const History *h) {
    Cloud *c = &f->cloud;
    const long width = c->width;
    for (long r = c->now.row - h->first; c->now.row < until; r++) {
        memcpy(h->x + r * STATES * width, states_at(c, c->now.row), sizeof(double[STATES]) * width);
        memcpy(h->cumulative + r * width, cumulative_of(c), sizeof(double) * width);
        int32_t *ancestors = h->ancestors + r * width;
        if (step(f)) memcpy(ancestors, c->ancestors, sizeof *ancestors * width);
        else for (long i = 0; i < width; i++) ancestors[i] = (int32_t)i;
    }
}

/* For each lane, the first particle whose cumulative weight reaches that share of the total. */
INLINE void search(const double *cumulative, long count, vdouble share, int32_t *found) {
    const vdouble level = share * cumulative[count - 1];
    for (int lane = 0; lane < DOUBLE_LANES; lane++) found[lane] = 0;
    for (int32_t span = (int32_t)count, half; (half = span / 2); span -= half)
        for (int lane = 0; lane < DOUBLE_LANES; lane++)
            found[lane] += half & -(cumulative[found[lane] + half - 1] < level[lane]);
}

/* Take `paths` paths, a whole number of vectors, back from row `last` to the history's first.
 * `chosen` holds their particles and `x`, (STATES, paths), their states; both are updated.
 * `out` is (rows, STATES, paths). Twisted weights are not the filter's, so there paths only follow
 * their ancestors; that filter seldom resamples. */
void retrace(const Filter *f, long last, const History *h, uint64_t *stream, long paths,
             int32_t *chosen, double *x, double *out) {
    const long width = f->cloud.width;
    Random random = open_stream(stream);
    for (long r = last - h->first; r >= 0; r--) {
        const double *before = h->x + r * STATES * width;
        KNOW(known, transition_density, row_of(&f->series, h->first + r), NULL);
        memcpy(out + r * STATES * paths, x, sizeof(double[STATES]) * paths);
        for (long i = 0; i < paths; i++) chosen[i] = h->ancestors[r * width + chosen[i]];
        for (long i = 0; i < paths && !f->guide; i += DOUBLE_LANES) {
            vdouble next[STATES], parent[STATES], current, proposed;
            EACH_STATE(j) next[j] = vload(x + j * paths + i);
            EACH_STATE(j) parent[j] = vgather(before + j * width, chosen + i);
            transition_density(known, parent, next, &current);
            for (int move = 0; move < MOVES; move++) {
                int32_t other[DOUBLE_LANES];
                search(h->cumulative + r * width, f->cloud.count, random_uniform(&random), other);
                EACH_STATE(j) parent[j] = vgather(before + j * width, other);
                transition_density(known, parent, next, &proposed);
                const vlong accept = (vlong)(random_uniform(&random) < vexp(proposed - current));
                current = vselect(accept, proposed, current);
                for (int lane = 0; lane < DOUBLE_LANES; lane++)
                    chosen[i + lane] ^= (chosen[i + lane] ^ other[lane]) & (int32_t)accept[lane];
            }
        }
        EACH_STATE(j)
        for (long i = 0; i < paths; i++) x[j * paths + i] = before[j * width + chosen[i]];
    }
    close_stream(stream, &random);
}
