/* A particle filter whose proposal has seen the row's own observation, and no later one.
 *
 * The next state is the model's formula of the last one and of standard normal noise z, so it is z
 * that is proposed. For each particle, Newton's method climbs
 *
 *     log N(z; 0, I) + log g(y | x'(x, z)),
 *
 * and the proposal is Laplace's approximation at the top (Doucet, Godsill and Andrieu 2000). If
 * that sum is QUADRATIC, one step gives the optimal proposal. If not, it may have two modes. So
 * there are two climbs, from either side, whose Gaussians are mixed by their masses; and a defensive
 * share of the particles follows the transition (Hesterberg 1995). The weights allow for all this,
 * so the likelihood is unbiased however poor the approximation.
 *
 * Whatever else the transition draws, such as a regime, is drawn first and held. */
#include "filter.h"

#define NOISES TRANSITION_NOISES
#define EACH_NOISE(k) for (int k = 0; k < NOISES; k++)
#define DEFENSIVE_SHARE 0.1
#define SIDE 2.5      /* how far from z = 0 the two climbs start */
#define NUDGE 0x1p-7  /* of z, for the state's slopes */
#define SETTLED 0.01  /* the gain in log density that a step must promise */
#define MOST_TRIALS 24

_Static_assert(draw_state_parts == 1, "a proposal takes one vector at a time");

typedef struct {
    double moving[draw_state_shared], seeing[observation_shape_shared];
} Proposal;

/* The parents, and the stream as it was before the transition's other draws. */
typedef struct {
    const Proposal *proposal;
    const vdouble *x;
    const uint64_t *stream;
} Parents;

/* The quadratic about z. Its precision is L L', for a lower triangle L that holds the reciprocals of
 * its diagonal. Newton's step is L'^-1 shift. */
typedef struct {
    vdouble z[NOISES], log_density, shift[NOISES], lower[NOISES][NOISES];
} Quadratic;

INLINE int steers(UNUSED const Filter *f, const Reading *r) { return r && r->seen; }

INLINE Proposal proposal_for(UNUSED const Filter *f, const Reading *r) {
    Proposal proposal = {0};
    if (!r) return proposal;
    draw_state_known(r->row, NULL, NULL, proposal.moving);
    observation_shape_known(r->row, NULL, r->y, proposal.seeing);
    return proposal;
}

INLINE void state_for(const Parents *p, const vdouble *z, vdouble *out) {
    uint64_t again[STREAM_WORDS];
    if (TRANSITION_IS_SAMPLED) memcpy(again, p->stream, sizeof again);
    draw_state(p->proposal->moving, p->x, z, again, out);
}

INLINE vdouble half_square(const vdouble *z) {
    vdouble sum = vsplat(0);
    EACH_NOISE(k) sum += z[k] * z[k] / 2;
    return sum;
}

INLINE vdouble if_finite(vdouble x) { return vonly(MASK(vabs(x) < INFINITY), x); }

/* Fill in the quadratic about its z, and write the sensor's slope in z there. */
static void expand(const Parents *p, Quadratic *q, vdouble *slope) {
    static const int continuous[STATES] = {CONTINUOUS};
    static const double periods[STATES] = {STATE_PERIODS};
    vdouble state[STATES], loading[NOISES][STATES], shape[1 + STATES + STATES * STATES];
    const vdouble *gradient = shape + 1, *curvature = gradient + STATES;
    state_for(p, q->z, state);
    observation_shape(p->proposal->seeing, state, NULL, NULL, shape);
    q->log_density = vmax(shape[0] - half_square(q->z), vsplat(-INFINITY));
    EACH_NOISE(k) {
        vdouble nudged[NOISES], bent[STATES] = {0}, *moved = loading[k];
        EACH_NOISE(l) nudged[l] = q->z[l] + (l == k ? NUDGE : 0);
        state_for(p, nudged, moved);
        slope[k] = vsplat(0);
        EACH_STATE(i) {
            vdouble change = continuous[i] ? if_finite(moved[i] - state[i]) : vsplat(0);
            if (periods[i]) change -= periods[i] * vfloor(change / periods[i] + 0.5);
            moved[i] = change * (1 / NUDGE), slope[k] += moved[i] * gradient[i];
        }
        EACH_STATE(i) EACH_STATE(j) bent[i] += curvature[i * STATES + j] * moved[j];
        vdouble shift = (slope[k] = if_finite(slope[k])) - q->z[k];
        for (int l = 0; l <= k; l++) {
            vdouble entry = vsplat(0);
            EACH_STATE(i) entry += bent[i] * loading[l][i];
            entry = if_finite(entry) + (l == k);
            for (int m = 0; m < l; m++) entry -= q->lower[k][m] * q->lower[l][m];
            /* Where the sensor's log density is not concave, z keeps the spread of its prior. */
            q->lower[k][l] = l < k ? entry * q->lower[l][l] : 1 / vsqrt(vmax(entry, vsplat(1)));
            if (l < k) shift -= q->lower[k][l] * q->shift[l];
        }
        q->shift[k] = shift * q->lower[k][k];
    }
}

/* z + L'^-1 (stride shift + white) */
INLINE void displaced(const Quadratic *q, vdouble stride, const vdouble *white, vdouble *out) {
    for (int k = NOISES - 1; k >= 0; k--) {
        out[k] = stride * q->shift[k] + (white ? white[k] : vsplat(0));
        for (int l = k + 1; l < NOISES; l++) out[k] -= q->lower[l][k] * out[l];
        out[k] *= q->lower[k][k];
    }
    EACH_NOISE(k) out[k] += q->z[k];
}

INLINE vdouble log_determinant(const Quadratic *q) {
    vdouble sum = vsplat(0), product = vsplat(1);
    EACH_NOISE(k) {
        product *= q->lower[k][k];
        if (k % 8 == 7 || k == NOISES - 1) sum -= vlog(product), product = vsplat(1);
    }
    return sum;
}

/* Of the Gaussian at the quadratic's top, and like `half_square` without the constant. */
INLINE vdouble log_gaussian(const Quadratic *q, const vdouble *z) {
    vdouble white[NOISES];
    EACH_NOISE(k) {
        white[k] = (z[k] - q->z[k]) / q->lower[k][k] - q->shift[k];
        for (int l = k + 1; l < NOISES; l++) white[k] += q->lower[l][k] * (z[l] - q->z[l]);
    }
    return log_determinant(q) - half_square(white);
}

INLINE void take_where(vlong where, Quadratic *q, const Quadratic *other) {
    q->log_density = vselect(where, other->log_density, q->log_density);
    EACH_NOISE(k) {
        q->z[k] = vselect(where, other->z[k], q->z[k]);
        q->shift[k] = vselect(where, other->shift[k], q->shift[k]);
        for (int l = 0; l <= k; l++) q->lower[k][l] = vselect(where, other->lower[k][l], q->lower[k][l]);
    }
}

/* Newton's method from the quadratic's z. A step that fails is tried again, shorter. */
static void climb(const Parents *p, Quadratic *q) {
    vdouble slope[NOISES], stride = vsplat(1);
    expand(p, q, slope);
    for (int trials = 0; trials < MOST_TRIALS; trials++) {
        if (!vany(MASK(stride * half_square(q->shift) > SETTLED))) return;
        Quadratic trial;
        displaced(q, stride, NULL, trial.z);
        expand(p, &trial, slope);
        const vlong better = MASK(trial.log_density > q->log_density);
        take_where(better, q, &trial);
        stride = vselect(better, vmin(2 * stride, vsplat(1)), stride / 4);
    }
    /* From a point that has not settled, the top of the quadratic may be anywhere. */
    const vlong near = MASK(half_square(q->shift) < 1);
    EACH_NOISE(k) q->shift[k] = vonly(near, q->shift[k]);
}

/* Draw z from the mixture, and return the logarithm of its density over that of N(0, I). */
static vdouble draw_mixture(const Parents *p, const vdouble *slope, vdouble level,
                            const vdouble *white, vdouble *z) {
    Quadratic modes[2];
    vdouble mass[2];
    const vdouble length = vsqrt(2 * half_square(slope));
    for (int side = 0; side < 2; side++) {
        EACH_NOISE(k) modes[side].z[k] = (side ? SIDE : -SIDE) *
            vselect(MASK(length > 0), slope[k] / length, vsplat(1 / sqrt(NOISES)));
        climb(p, modes + side);
        mass[side] = modes[side].log_density - log_determinant(modes + side);
    }
    const vdouble odds = vexp(mass[1] - mass[0]);
    const vdouble guided = vonly(MASK(odds == odds), vsplat(1 - DEFENSIVE_SHARE));
    const vdouble first = if_finite(guided / (1 + odds)), shares[2] = {first, guided - first};
    vdouble drawn[NOISES], ratio = 1 - guided;
    EACH_NOISE(k) z[k] = white[k];
    for (int side = 1; side >= 0; side--) {
        displaced(modes + side, vsplat(1), white, drawn);
        EACH_NOISE(k) z[k] = vselect(MASK(level < (side ? guided : first)), drawn[k], z[k]);
    }
    /* The ratios can be vast, so the largest is taken out. */
    vdouble logs[2], top = vsplat(0);
    for (int side = 0; side < 2; side++) {
        const vdouble own = log_gaussian(modes + side, z) + half_square(z);
        logs[side] = vselect(MASK(shares[side] > 0), own, vsplat(-INFINITY)), top = vmax(logs[side], top);
    }
    ratio = ratio * vexp(-top) + shares[0] * vexp(logs[0] - top) + shares[1] * vexp(logs[1] - top);
    return top + vlog(ratio);
}

static vdouble propose(const Proposal *proposal, const vdouble *x, const vdouble *white,
                       uint64_t *stream, vdouble *out) {
    Random random = open_stream(stream);
    const vdouble level = random_uniform(&random);
    close_stream(stream, &random);
    const Parents parents = {proposal, x, stream};
    Quadratic q;
    vdouble slope[NOISES], z[NOISES], correction;
    EACH_NOISE(k) q.z[k] = vsplat(0);
    expand(&parents, &q, slope);
    if (QUADRATIC) {
        displaced(&q, vsplat(1), white, z);
        correction = log_determinant(&q) - half_square(white) + half_square(z);
    } else {
        correction = draw_mixture(&parents, slope, level, white, z);
    }
    draw_state(proposal->moving, x, z, stream, out);
    return correction;
}

#include "causal.h"
