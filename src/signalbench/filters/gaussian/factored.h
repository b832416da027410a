// Gaussians whose covariance is kept as a Factor, and the two things a filter does with one:
// pass it through a linear map with noise, and condition it on that map's outcome.
// The includer defines STATES and OBSERVED.
#pragma once

#define M OBSERVED
#define WIDTH (STATES > OBSERVED ? STATES : OBSERVED)
#ifdef PLAIN_C
#define PADDED 0
#else
#define PADDED (WIDTH > 5)
#endif
#if !PADDED
#define UNROLL UNROLL_BY((WIDTH > 1 ? WIDTH : 2))
#elif WIDTH > 32 && defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O1", "expensive-optimizations")  // runs as fast, and builds sooner
#endif

#include "matrix.h"

// The iterated filter calls these in so many places that inlining them would triple its build.
#if defined(ITERATED) && WIDTH > 1
#define BULKY RARE
#else
#define BULKY ROUTINE
#endif

// Large matrices would overflow a thread's stack.
#if PADDED && WIDTH > 32
#define SCRATCH static _Thread_local __attribute__((aligned(VECTOR_BYTES)))
#elif PADDED
#define SCRATCH __attribute__((aligned(VECTOR_BYTES)))
#else
#define SCRATCH
#endif

// Past this ratio of variances, the rounding error of a wide direction could swamp a narrow one.
#define WIDE 1e8
// Adding covariances up and factoring the sum may cost four digits, and no more.
#define SOUND 1e-4

typedef struct {
    double mean[STRIDE];
    Factor spread;
} Gaussian;

// z = mean + slope (x - E x) + N(0, noise)
typedef struct {
    double mean[STRIDE];
    Matrix slope, noise;
} Linear;

// All that conditioning on z needs besides its value, for one uncorrelated component after another.
typedef struct {
    Factor noise;  // whose directions are unset unless it is `correlated`
    Matrix slope, gain;
    double variance[STRIDE];  // of each, given those before it; 0 if it tells nothing new
    bool correlated;
} Conditioning;

INLINE bool is_wide(const Factor *x, double narrowest) {
    double widest = 0;
    EACH(j) {
        const double weight = x->weight[j];
        widest = weight > widest ? weight : widest;
        narrowest = weight > 0 && weight < narrowest ? weight : narrowest;
    }
    return widest > WIDE * narrowest;
}

// Row j of `images` becomes what the m rows of `slope` make of direction j.
BULKY void project(int m, Factor *x, Matrix slope, Matrix images) {
    SCRATCH Matrix columns;
    EACH(j) clear_row(m, images[j]);
    if (is_wide(x, INFINITY)) {
        EACH(j) FOR(i, m) images[j][i] = inner(j, N, x->direction[j], slope[i], true);
    } else {
        transpose_part(m, N, columns, *slope, STRIDE);
        add_product(TRIANGULAR, N, N, m, images, x->direction, columns);
    }
}

// Add rows' diag(weights) rows, for N rows, to the upper half of an m by m covariance.
BULKY void add_covariance(int m, Matrix covariance, const double *weights, Matrix rows) {
    SCRATCH Matrix weighted;
    EACH(j) FOR_LANES(i, 0, m) AT(weighted[j], i) = weights[j] * AT(rows[j], i);
    add_product(SYMMETRIC, m, N, m, covariance, weighted, rows);
}

INLINE void variances_of(Factor *x, double *variances) {
    clear_row(N, variances);
    EACH(j) FOR_LANES(i, j, N) {
        const Lanes entry = AT(x->direction[j], i);
        AT(variances, i) += x->weight[j] * entry * entry;
    }
}

// The whole covariance, with no padding.
ROUTINE void covariance_of(Factor *x, double *out) {
    SCRATCH Matrix covariance;
    EACH(i) clear_row(N, covariance[i]);
    add_covariance(N, covariance, x->weight, x->direction);
    EACH(i) EACH_SHORT(k, i + 1) out[i * N + k] = covariance[k][i], out[k * N + i] = covariance[k][i];
}

// The directions with no padding, and with the weights on their diagonal.
INLINE void pack(const Factor *x, double *out) {
    EACH(j) {
        memcpy(out + j * N, x->direction[j], N * sizeof(double));
        out[j * N + j] = x->weight[j];
    }
}

INLINE bool is_finite(const Gaussian *x) {
    double zero = 0;
    EACH(i) zero += 0 * (x->mean[i] + x->spread.weight[i]);
    return zero == 0;
}

// From a mean that is followed by a covariance. Returns whether they are valid.
RARE bool load_gaussian(const double *moments, Gaussian *x) {
    SCRATCH Matrix covariance;
    load_row(N, moments, x->mean);
    EACH(i) {
        load_row(N, moments + (i + 1) * N, covariance[i]);
        if (!(covariance[i][i] >= 0 && covariance[i][i] < INFINITY)) return false;
    }
    factorise(N, &x->spread, covariance, 0);
    return is_finite(x);
}

// Add weight row' row to x, by Gentleman's (1973) rotations, in which no weight is found by
// subtraction. The row is spent.
BULKY void rotate_in(Factor *x, double weight, double *row) {
    EACH(i) {
        const double lead = row[i], sum = x->weight[i] + weight * lead * lead;
        if (lead == 0 || sum < 1e-300) continue;
        const double kept = x->weight[i] / sum, taken = weight * lead / sum;
        FOR_LANES(k, i, N) {
            const Lanes old = AT(x->direction[i], k), new = AT(row, k);
            AT(row, k) = significant(new - lead * old, magnitude(new));
            AT(x->direction[i], k) = significant(kept * old + taken * new, magnitude(kept * old));
        }
        x->direction[i][i] = 1, x->weight[i] = sum, weight *= kept;
    }
}

// `combine`, slowly and with no loss of digits.
RARE void combine_exactly(Factor *x, const double *weights, Matrix rows, Matrix noise) {
    factorise(N, x, noise, 0);
    EACH(j) rotate_in(x, weights[j], rows[j]);
}

// x = rows' diag(weights) rows + noise.
BULKY void combine(Factor *x, const double *weights, Matrix rows, Matrix noise) {
    SCRATCH Matrix sum;
    EACH(i) FOR_LANES(k, i, N) AT(sum[i], k) = AT(noise[i], k);
    add_covariance(N, sum, weights, rows);
    if (!RARELY(!factorise(N, x, sum, SOUND))) return;
    // On copies, so that a small model's own matrices can stay in registers.
    SCRATCH Factor result;
    SCRATCH Matrix spent;
    double their_weights[N];
    EACH(i) {
        their_weights[i] = weights[i];
        FOR_LANES(k, 0, N) AT(spent[i], k) = AT(rows[i], k), AT(sum[i], k) = AT(noise[i], k);
    }
    combine_exactly(&result, their_weights, spent, sum);
    *x = result;
}

// Bierman's update of x by the number h'x + N(0, noise). Returns that number's variance, or 0 if
// it has no noise and a variance of at most `negligible`, and is passed over. A noise so negative
// that this variance is negative too widens x.
BULKY double absorb(Factor *x, const double *h, double noise, double negligible, bool exact,
                      double *gain) {
    double image[N], total = noise;
    int seen = N;  // the directions after these leave h'x as it is
    while (PADDED && seen && h[seen - 1] == 0) seen--;
    if (exact) FOR(j, seen) image[j] = inner(j, seen, x->direction[j], h, true);
    else FOR(j, seen) image[j] = inner(j, seen, x->direction[j], h, false);
    clear_row(N, gain);
    if (noise == 0) {
        FOR(j, seen) total += x->weight[j] * image[j] * image[j];
        if (total <= negligible || total < 1e-300) return 0;
    }
    double variance = noise, precision = 0;
    enum { parts = (N + ROW_LANES - 1) / ROW_LANES };
    Lanes sums[parts] = {0};  // the gain so far, which can stay in registers
    UNROLL for (int j = seen - 1; j >= 0; j--) {
        const double share = x->weight[j] * image[j], turn = -image[j] * precision;
        EACH_SHORT(part, parts) {
            const int k = part * ROW_LANES;
            if (k + ROW_LANES <= j) continue;
            const Lanes old = AT(x->direction[j], k), new = old + turn * sums[part];
            AT(x->direction[j], k) = exact ? significant(new, magnitude(old)) : new;
            sums[part] += share * old;
        }
        const double before = variance;
        variance += share * image[j];
        if (fabs(variance) < 1e-300) continue;
        precision = 1 / variance;
        x->weight[j] *= before * precision;
    }
    EACH_SHORT(part, parts) AT(gain, part * ROW_LANES) = sums[part] * precision;
    return variance;
}

// Write z as m components whose noises are uncorrelated. Returns whether x is so wide beside them
// that sums must be `exact`.
INLINE bool decorrelate(int m, const Factor *x, Linear *z, Conditioning *c) {
    c->correlated = false;
    FOR(i, m) FOR(k, i) c->correlated |= z->noise[k][i] != 0;
    if (c->correlated) factorise(m, &c->noise, z->noise, 0);
    else FOR(i, m) c->noise.weight[i] = z->noise[i][i];
    double narrowest = INFINITY;
    FOR(i, m) narrowest = c->noise.weight[i] < narrowest ? c->noise.weight[i] : narrowest;
    const bool exact = RARELY(is_wide(x, narrowest));
    FOR(i, m) {
        FOR_LANES(j, 0, N) AT(c->slope[i], j) = AT(z->slope[i], j);
        if (c->correlated) FOR(k, i) {
            const double shared = c->noise.direction[k][i];
            if (shared != 0) add_scaled(0, N, c->slope[i], -shared, c->slope[k], exact);
        }
    }
    return exact;
}

// Narrow x to what is left of it once the m components of z are known.
ROUTINE void condition(int m, Factor *x, Linear *z, const double *negligible, Conditioning *c) {
    const bool exact = decorrelate(m, x, z, c);
    FOR(i, m) {
        const double floor = negligible ? negligible[i] : 0;
        c->variance[i] = absorb(x, c->slope[i], c->noise.weight[i], floor, exact, c->gain[i]);
    }
}

// Add to `shift` what component i of the residual says, and leave its innovation in its place.
INLINE void correct_by(int i, int m, const Conditioning *c, double *residual, double *shift) {
    const double own = residual[i];
    if (c->correlated) add_scaled(i, m, residual, -own, c->noise.direction[i], false);
    const double innovation = i ? own - inner(0, N, c->slope[i], shift, false) : own;
    add_scaled(0, N, shift, innovation, c->gain[i], false);
    residual[i] = innovation;
}

// How far the mean shifts when z is off by `residual`. That is left holding the innovations of
// the uncorrelated components.
ROUTINE void correct(int m, const Conditioning *c, double *residual, double *shift) {
    clear_row(N, shift);
    FOR(i, m) correct_by(i, m, c, residual, shift);
}

// Whether two covariances differ by no more than rounding.
ROUTINE bool same_spread(Factor *a, Factor *b) {
    EACH(j) if (!(fabs(a->weight[j] - b->weight[j]) <= SINGULAR * a->weight[j])) return false;
    EACH(i) {
        double variance = 0, change = 0;
        FOR(j, i + 1) {
            const double entry = a->direction[j][i], gap = entry - b->direction[j][i];
            variance += a->weight[j] * entry * entry, change += a->weight[j] * gap * gap;
        }
        if (!(change <= SINGULAR * SINGULAR * variance)) return false;
    }
    return true;
}
