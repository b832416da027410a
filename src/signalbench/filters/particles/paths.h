/* Whole trajectories, drawn backwards through a stretch of the filter's history.
 *
 * A path steps back to its particle's ancestor, and then tries others by Metropolis moves that
 * propose from the filter's weights (Bunch and Godsill 2013). The cost hardly grows with the
 * number of particles.
 *
 * Where the transition has no density, or one so narrow that the moves fail, paths can only follow
 * their ancestors, and in time they merge. Before they do, a reserve that set out from an earlier
 * row takes over. That is fixed-lag smoothing (Kitagawa 1996), with as long a lag as the particles
 * can bear. */
#pragma once

#include "series.h"

#define MOVES 2
#define BUCKETS 2   /* for each particle, in the table that finds a particle by its weight */
#define SHORT_LAG 8 /* rows */

/* Mirrors `_History` in kernel.py. Entry r holds the cloud before row `first + r`. */
typedef struct {
    int64_t first;
    double *x;          /* (rows, STATES, width) */
    double *cumulative; /* (rows, width) */
    int32_t *ancestors; /* (rows, width): of the particles after that row */
} History;

/* Mirrors `_Paths` in kernel.py. Arrays are padded to `width`, a multiple of 16. */
typedef struct {
    int64_t count, width;
    int64_t whole;                /* whether no reserve may take over, which breaks a trajectory */
    int64_t reserve_lag;       /* how many rows the reserve has come; -1 while there is none */
    int32_t *chosen, *reserve; /* each path's particle; both have room for two more */
    int32_t *table;            /* scratch: BUCKETS times the cloud's width, and two more */
    double *x;                 /* (STATES, width): each path's state */
    double *lineages;          /* (steps + 1): the effective number of paths, where it is low */
    uint64_t stream[STREAM_WORDS];
} Paths;

void remember(Filter *f, Watcher *watcher, int64_t until, const History *h) {
    Cloud *c = &f->cloud;
    const int64_t width = c->width;
    for (int64_t r = c->now.row - h->first; c->now.row < until; r++) {
        memcpy(h->x + r * STATES * width, states_at(c, c->now.row), sizeof(double[STATES]) * width);
        memcpy(h->cumulative + r * width, cumulative_of(c), sizeof(double) * width);
        int32_t *ancestors = h->ancestors + r * width;
        if (next_row(f, watcher)) memcpy(ancestors, c->ancestors, sizeof *ancestors * width);
        else for (int64_t i = 0; i < width; i++) ancestors[i] = (int32_t)i;
    }
}

/* For each share of the total weight, the first particle whose cumulative weight reaches it.
 * `table` leads to within a few particles of that. */
INLINE void find_particles(const double *cumulative, int64_t count, const int32_t *table,
                           const double *share, int64_t size, int32_t *restrict found) {
    const double total = cumulative[count - 1], buckets = BUCKETS * count;
    for (int64_t k = 0; k < size; k++) found[k] = (int32_t)(share[k] * buckets);
    for (int64_t k = 0; k < size; k++) found[k] = table[found[k]];
    int32_t pending[TILE];
    int64_t left = 0;
    for (int64_t k = 0; k < size; k++)
        pending[left] = (int32_t)k, left += cumulative[found[k]] < share[k] * total;
    while (left) {
        const int64_t before = left;
        left = 0;
        for (int64_t i = 0; i < before; i++) {
            const int32_t k = pending[left] = pending[i];
            left += cumulative[++found[k]] < share[k] * total;
        }
    }
}

/* Let each path try other parents for its state at row t. Returns how many paths changed. */
static int64_t try_other_parents(const Filter *f, int64_t t, const double *parents,
                              const double *cumulative, Paths *p) {
    const int64_t width = f->cloud.width, count = f->cloud.count;
    KNOW(known, transition_density, row_of(&f->series, t), NULL);
    spread_slots(cumulative, count, BUCKETS * count, 1, p->table);
    Random random = open_stream(p->stream);
    vindex changed = {0};
    const int64_t paths = (p->count + 7) & -8;
    /* Short loops, each of one kind of work, let the processor overlap many paths. */
    for (int64_t first = 0; first < paths; first += TILE) {
        const int64_t size = paths - first < TILE ? paths - first : TILE;
        double share[MOVES][TILE], chance[MOVES][TILE];
        int32_t other[MOVES][TILE], *chosen = p->chosen + first;
        for (int64_t i = 0; i < size; i += DOUBLE_LANES)
            for (int move = 0; move < MOVES; move++) {
                vstore(share[move] + i, random_uniform(&random));
                vstore(chance[move] + i, random_uniform(&random));
            }
        for (int move = 0; move < MOVES; move++)
            find_particles(cumulative, count, p->table, share[move], size, other[move]);
        for (int64_t i = 0; i < size; i += DOUBLE_LANES) {
            vdouble next[STATES], parent[STATES], current, proposed;
            vindex best, rival;
            memcpy(&best, chosen + i, sizeof best);
            EACH_STATE(j) next[j] = vload(p->x + j * p->width + first + i);
            EACH_STATE(j) parent[j] = vgather(parents + j * width, chosen + i);
            transition_density(known, parent, next, NULL, &current);
            for (int move = 0; move < MOVES; move++) {
                EACH_STATE(j) parent[j] = vgather(parents + j * width, other[move] + i);
                transition_density(known, parent, next, NULL, &proposed);
                const vlong accept = (vlong)(vload(chance[move] + i) < vexp(proposed - current));
                current = vselect(accept, proposed, current);
                memcpy(&rival, other[move] + i, sizeof rival);
                best ^= (best ^ rival) & __builtin_convertvector(accept, vindex);
            }
            memcpy(&rival, chosen + i, sizeof rival), changed -= best != rival;
            memcpy(chosen + i, &best, sizeof best);
        }
    }
    close_stream(p->stream, &random);
    return (int64_t)vsum(__builtin_convertvector(changed, vdouble));
}

/* Whether particle i is a copy of the one before it, which no noise has parted from it. Whole
 * numbers do not count, since counts and regimes coincide by chance. */
INLINE int is_copy(const Cloud *c, const double *x, int64_t i) {
    int whole = 1;
    EACH_STATE(j) {
        const double value = x[j * c->width + i];
        if (value != x[j * c->width + i - 1]) return 0;
        whole &= value == rint(value);
    }
    return !whole;
}

/* The effective number of distinct particles on the paths: 1 / the sum of their squared shares. */
static double count_lineages(const Cloud *c, const double *x, const Paths *p) {
    memset(p->table, 0, c->width * sizeof *p->table);
    for (int64_t i = 0; i < p->count; i++) p->table[p->chosen[i]]++;
    double squares = 0, copies = p->table[0];
    for (int64_t i = 1; i < c->count; i++) {
        if (!is_copy(c, x, i)) squares += copies * copies, copies = 0;
        copies += p->table[i];
    }
    return (double)p->count * p->count / (squares + copies * copies);
}

static int all_alike(const Cloud *c, const double *x) {
    EACH_STATE(j) if (!is_constant(x + j * c->width, c->count)) return 0;
    return 1;
}

/* Start a reserve when the paths begin to merge, and hand over to it when they are too few.
 * Returns the effective number to which they had fallen. */
static double keep_apart(const Cloud *c, const double *x, const double *cumulative, Paths *p) {
    const double enough = fmin(sqrt(c->count), p->count / 16.);
    const double fallen = count_lineages(c, x, p);
    double lineages = fallen;
    /* A short lag forgoes much of what later rows say, so it is a last resort. */
    if (p->reserve_lag > 0 && lineages < (p->reserve_lag < SHORT_LAG ? enough / 3 : enough)) {
        memcpy(p->chosen, p->reserve, p->width * sizeof *p->chosen);
        lineages = count_lineages(c, x, p), p->reserve_lag = -1;
    }
    if (lineages < 2 * enough && p->reserve_lag < 0) {
        spread_slots(cumulative, c->count, p->count, 0.5, p->reserve);
        p->reserve_lag = 0;
    }
    return fallen;
}

/* Take the paths back from row `last` to the history's first, and write their states to `out`,
 * which is (rows, STATES, paths' width). Guided weights are not the filter's, so there paths only
 * follow their ancestors; that filter seldom resamples. */
void retrace(const Filter *f, int64_t last, const History *h, Paths *p, double *out) {
    const Cloud *c = &f->cloud;
    for (int64_t r = last - h->first; r >= 0; r--) {
        const double *parents = h->x + r * STATES * c->width;
        const double *cumulative = h->cumulative + r * c->width;
        const int32_t *ancestors = h->ancestors + r * c->width;
        const int64_t t = h->first + r;
        memcpy(out + r * STATES * p->width, p->x, sizeof(double[STATES]) * p->width);
        for (int64_t i = 0; i < p->width; i++) p->chosen[i] = ancestors[p->chosen[i]];
        const int movable = HAS_TRANSITION_DENSITY && !f->guide;
        if (f->guide || all_alike(c, parents) ||
            (movable && try_other_parents(f, t, parents, cumulative, p) > p->count / 20)) {
            p->reserve_lag = -1;
        } else {
            if (p->reserve_lag >= 0) {
                for (int64_t i = 0; i < p->width; i++) p->reserve[i] = ancestors[p->reserve[i]];
                p->reserve_lag++;
            }
            p->lineages[t] = p->whole ? count_lineages(c, parents, p)
                                      : keep_apart(c, parents, cumulative, p);
        }
        EACH_STATE(j)
        for (int64_t i = 0; i < p->width; i++)
            p->x[j * p->width + i] = parents[j * c->width + p->chosen[i]];
    }
}
