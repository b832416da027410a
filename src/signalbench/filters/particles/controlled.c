/* The twist of controlled SMC (Heng, Bishop, Deligiannidis and Doucet 2020), for any transition
 * that is a function of normal noise.
 *
 * Row t's twist psi_t(u) is the exponential of a quadratic in u, the state or its logarithm. It
 * stands for the density of rows t onwards, and is fitted backwards by least squares:
 *
 *     log psi_t(u) ~ log g_t(x) + log eta_{t+1}(x),   eta_{t+1}(x) = E[psi_{t+1}(u_{t+1}) | x].
 *
 * The regression runs over cubature points of the twisted process, rather than its particles, so
 * the twist is a smooth function of the parameters and a pass takes 2 N^2 + 1 points.
 *
 * It is the noise z that is twisted. Given x, the next u is taken to be m + S z, which is exact
 * under Gaussian or log-normal process noise. Particles always move by the model's own formula, so
 * the likelihood estimate is unbiased whatever m, S and psi are.
 *
 * A quadratic has one mode. So psi_t also has a constant term, the defensive weight, by which some
 * particles follow the untwisted transition (as in Guarniero, Johansen and Lee 2017). And where no
 * quadratic fits, so that the points do not settle, guides.py leaves the row `untwisted`. */
#include "filter.h"
#include "matrix.h"

#define NOISES (INITIAL_NOISES > TRANSITION_NOISES ? INITIAL_NOISES : TRANSITION_NOISES)
#define EACH_NOISE(k) for (int k = 0; k < NOISES; k++)
#define POINTS ((2 * N * N + DOUBLE_LANES) / DOUBLE_LANES * DOUBLE_LANES)
#define LARGEST_TERM 1e11
#define MOST_DAMPING 4 /* halvings of a step */
#define DEFENSIVE_WEIGHTS 10 /* how many sizes of the constant term are tried, each four times the last */

/* Row t's twist, from t = 0. guides.py writes the fields up to `defensive_weight`. */
typedef struct Guide {
    double untwisted;      /* 1 where psi is constant, and the points stay where they are */
    double residual;       /* how many standard deviations the centre last wanted to move */
    double logarithmic[N]; /* 1 where u is the logarithm of the state, and otherwise 0 */
    double centre[N];      /* the mean of u given all rows, */
    Matrix axes;           /* and the Cholesky factor of its covariance */
    double defensive_weight;  /* the logarithm of the constant term */
    double origin[N], slope[N]; /* log psi = slope'd - d'curvature d / 2, with d = u - origin */
    Matrix curvature;
    double last_change[N], damping; /* a centre that keeps turning back takes shorter steps */
} Guide;

/* The draw of row t's state, with its twist. */
typedef struct {
    const Guide *guide; /* NULL past the last row */
    int initial;
    double known[(int)draw_initial_shared + (int)draw_state_shared];
} Stage;

INLINE Stage stage_of(const Series *s, const Guide *guide, int64_t t) {
    Stage stage = {.guide = t <= s->steps ? guide + t : NULL, .initial = !t};
    if (!t) draw_initial_known(row_of(s, 0), NULL, NULL, stage.known);
    else if (stage.guide) draw_state_known(row_of(s, t - 1), NULL, NULL, stage.known);
    return stage;
}

INLINE vlong finite_lanes(vdouble x) { return (vlong)(vabs(x) < INFINITY); }

INLINE vdouble log_add_exp(vdouble a, double b) {
    return vmax(a, vsplat(b)) + vlog(1 + vexp(-vabs(a - b)));
}

/* With the constant term added to psi or eta, which are given as logarithms. */
INLINE vdouble with_constant(const Guide *g, vdouble log_value) {
    return g->defensive_weight > -INFINITY ? log_add_exp(log_value, g->defensive_weight) : log_value;
}

/* Turn u, in place, into d = u - origin, given the state. */
INLINE void deviate(const Guide *g, vdouble *u) {
    EACH(i) u[i] = (g->logarithmic[i] ? vlog(u[i]) : u[i]) - g->origin[i];
}

INLINE vdouble log_psi(const Guide *g, const vdouble *d) {
    vdouble sum = vsplat(0);
    EACH(i) {
        vdouble slope = vsplat(g->slope[i]);
        EACH(j) slope -= g->curvature[i][j] / 2 * d[j];
        sum += slope * d[i];
    }
    return sum;
}

/* Given the previous state, d = offset + loading z. The twisted z has precision L L', for a lower
 * triangle L that holds the reciprocals of its diagonal, and mean L'^-1 shift. */
typedef struct {
    vdouble offset[N], loading[NOISES][N], lower[NOISES][NOISES], shift[NOISES];
} Conditional;

static __attribute__((noinline)) void linearise_initial(const Stage *stage, Conditional *c) {
    for (int k = -1; k < NOISES; k++) {
        vdouble z[NOISES] = {0}, none[N] = {0}, *d = k < 0 ? c->offset : c->loading[k];
        if (k >= 0) z[k] = vsplat(1);
        /* An exact sampler has no noise to twist, and is left to the weights. */
        if (INITIAL_IS_SAMPLED) EACH(i) d[i] = vsplat(stage->guide->centre[i] - stage->guide->origin[i]);
        else draw_initial(stage->known, none, z, NULL, d), deviate(stage->guide, d);
    }
}

INLINE void condition(const Stage *stage, const vdouble *x, Conditional *c) {
    const Guide *g = stage->guide;
    if (__builtin_expect(stage->initial, 0)) {
        Conditional start;
        linearise_initial(stage, &start);
        EACH(i) c->offset[i] = start.offset[i];
        EACH_NOISE(k) EACH(i) c->loading[k][i] = start.loading[k][i];
    } else {
        for (int k = -1; k < NOISES; k++) {
            vdouble z[NOISES] = {0}, *d = k < 0 ? c->offset : c->loading[k];
            if (k >= 0) z[k] = vsplat(1);
            draw_state(stage->known, x, z, NULL, d), deviate(g, d);
        }
    }
    /* A component that has no value, such as the logarithm of zero, is not steered. */
    EACH(i) {
        EACH_NOISE(k) {
            const vdouble change = c->loading[k][i] - c->offset[i];
            c->loading[k][i] = vonly(finite_lanes(change), change);
        }
        c->offset[i] = vonly(finite_lanes(c->offset[i]), c->offset[i]);
    }
    vdouble largest = vabs(log_psi(g, c->offset));
    EACH_NOISE(k) {
        vdouble bent[N], shift = vsplat(0);
        EACH(i) {
            bent[i] = vsplat(0);
            EACH(j) bent[i] += g->curvature[i][j] * c->loading[k][j];
            shift += g->slope[i] * c->loading[k][i] - bent[i] * c->offset[i];
        }
        for (int l = 0; l <= k; l++) {
            vdouble entry = vsplat(l == k);
            EACH(i) entry += bent[i] * c->loading[l][i];
            largest += vabs(entry);
            for (int m = 0; m < l; m++) entry -= c->lower[k][m] * c->lower[l][m];
            c->lower[k][l] = l < k ? entry * c->lower[l][l] : 1 / vsqrt(entry);
            if (l < k) shift -= c->lower[k][l] * c->shift[l];
        }
        c->shift[k] = shift * c->lower[k][k], largest += c->shift[k] * c->shift[k];
    }
    /* A weight is a difference of such terms. Where they are so large that rounding could pass for
     * a high likelihood, the particle is not steered. */
    const vlong steered = (vlong)(largest < LARGEST_TERM);
    EACH(i) c->offset[i] = vonly(steered, c->offset[i]);
    EACH_NOISE(k) {
        c->shift[k] = vonly(steered, c->shift[k]);
        EACH(i) c->loading[k][i] = vonly(steered, c->loading[k][i]);
        for (int l = 0; l <= k; l++) c->lower[k][l] = vselect(steered, c->lower[k][l], vsplat(l == k));
    }
}

/* Without the constant term. */
INLINE vdouble log_eta(const Guide *g, const Conditional *c) {
    vdouble sum = log_psi(g, c->offset), determinant = vsplat(1);
    EACH_NOISE(k) sum += c->shift[k] * c->shift[k] / 2, determinant *= c->lower[k][k];
    return sum + vlog(determinant);
}

/* z = L'^-1 (shift + white), and the d to which it leads. */
INLINE void twist_noise(const Conditional *c, const vdouble *white, vdouble *z) {
    for (int k = NOISES - 1; k >= 0; k--) {
        z[k] = c->shift[k] + white[k];
        for (int l = k + 1; l < NOISES; l++) z[k] -= c->lower[l][k] * z[l];
        z[k] *= c->lower[k][k];
    }
}

INLINE void apply_noise(const Conditional *c, const vdouble *z, vdouble *d) {
    EACH(i) {
        d[i] = c->offset[i];
        EACH_NOISE(k) d[i] += c->loading[k][i] * z[k];
    }
}

/* The logarithm of eta at the states `x`, with or without the constant term; 0 past the end. */
static __attribute__((noinline)) vdouble look_ahead(const Stage *next, const vdouble *x, int whole) {
    if (!next->guide) return vsplat(0);
    Conditional c;
    condition(next, x, &c);
    const vdouble value = log_eta(next->guide, &c);
    return whole ? with_constant(next->guide, value) : value;
}

/* ---- Filtering with the twist ---- */

typedef struct {
    Stage now, next;
} Twist;

INLINE Twist twist_of(const Series *s, Guide *guide, int64_t t) {
    return (Twist){stage_of(s, guide, t), stage_of(s, guide, t + 1)};
}

/* Draw from the twisted transition, and return log psi_t - log eta_{t+1} at the draw. */
INLINE vdouble propose(const Twist *twist, const vdouble *x, const vdouble *noise,
                       uint64_t *stream, vdouble *out) {
    const Stage *now = &twist->now;
    const Guide *g = now->guide;
    const int noises = now->initial ? INITIAL_NOISES : TRANSITION_NOISES;
    Conditional c;
    vdouble white[NOISES], z[NOISES], d[N];
    condition(now, x, &c);
    EACH_NOISE(k) white[k] = k < noises ? noise[k] : vsplat(0);
    twist_noise(&c, white, z);
    if (g->defensive_weight > -INFINITY) {
        Random random = open_stream(stream);
        const vdouble odds = vexp(log_eta(g, &c) - g->defensive_weight);
        const vlong plain = (vlong)(random_uniform(&random) * (1 + odds) < 1);
        close_stream(stream, &random);
        EACH_NOISE(k) z[k] = vselect(plain, white[k], z[k]);
    }
    if (now->initial) draw_initial(now->known, x, z, stream, out);
    else draw_state(now->known, x, z, NULL, out);
    apply_noise(&c, z, d);
    const vdouble correction = with_constant(g, log_psi(g, d)) - look_ahead(&twist->next, out, 1);
    return now->initial ? correction - look_ahead(now, x, 1) : correction;
}

/* ---- Fitting the twist ---- */

/* A rule that averages polynomials of degree 5 exactly under N(0, I). Its first point is zero. */
typedef struct {
    double weight[POINTS], point[N][POINTS];
} Cubature;

static void fill_cubature(Cubature *rule) {
    memset(rule, 0, sizeof *rule);
    int at = 0;
    rule->weight[at++] = 1 + (N * N - 7 * N) / 18.;
    EACH(i) for (int first = -1; first <= 1; first += 2) {
        rule->point[i][at] = first * sqrt(3), rule->weight[at++] = (4 - N) / 18.;
        for (int j = 0; j < i; j++)
            for (int second = -1; second <= 1; second += 2) {
                rule->point[i][at] = first * sqrt(3), rule->point[j][at] = second * sqrt(3);
                rule->weight[at++] = 1 / 36.;
            }
    }
}

INLINE void states_of_points(const Guide *g, const Cubature *rule, int at, vdouble *x) {
    EACH(i) {
        vdouble u = vsplat(g->centre[i]);
        for (int j = 0; j <= i; j++) u += g->axes[i][j] * vload(rule->point[j] + at);
        x[i] = g->logarithmic[i] ? vexp(u) : u;
    }
}

/* What psi_t stands for: row t's observation, and the twist of the next row. */
typedef struct {
    int seen;
    double known[observation_density_shared];
    Stage next;
} Future;

INLINE Future future_of(const Series *s, const Guide *guide, int64_t t) {
    Future future = {.next = stage_of(s, guide, t + 1)};
    const Reading r = reading_at(s, t ? t - 1 : 0);
    future.seen = t && r.seen;
    if (future.seen) observation_density_known(r.row, NULL, r.y, future.known);
    return future;
}

INLINE vdouble log_future(const Future *future, const vdouble *x, int whole) {
    vdouble density = vsplat(0);
    if (future->seen) observation_density(future->known, x, NULL, NULL, &density);
    return density + look_ahead(&future->next, x, whole);
}

/* Least squares in the standardised coordinates, where by Stein's lemma the coefficients are
 * averages. Returns whether the future has a finite value at every point. */
INLINE int regress(const Guide *g, const Future *future, const Cubature *rule, double *slope,
                   Matrix curvature) {
    vdouble slopes[N] = {0}, curvatures[N][N] = {0}, x[N];
    double level = 0;
    for (int at = 0; at < POINTS; at += DOUBLE_LANES) {
        states_of_points(g, rule, at, x);
        const vdouble value = log_future(future, x, 0);
        if (!at) level = value[0];
        const vdouble term = vload(rule->weight + at) * (value - level);
        EACH(i) {
            const vdouble scaled = term * vload(rule->point[i] + at);
            slopes[i] += scaled, curvatures[i][i] += term;
            for (int j = 0; j <= i; j++) curvatures[i][j] -= scaled * vload(rule->point[j] + at);
        }
    }
    EACH(i) {
        slope[i] = vsum(slopes[i]);
        for (int j = 0; j <= i; j++) curvature[i][j] = curvature[j][i] = vsum(curvatures[i][j]);
    }
    return isfinite(slope[0]) && isfinite(curvature[0][0]);
}

static void fit_backward(const Series *s, Guide *guide, const Cubature *rule) {
    for (int64_t t = s->steps; t >= 0; t--) {
        Guide *g = guide + t;
        const Future future = future_of(s, guide, t);
        double slope[N];
        Matrix curvature, inverse = {{0}}, transposed, product;
        /* Points that reach past a wall, such as a negative rate, are drawn in. */
        int tries = g->untwisted ? 6 : 0;
        for (; tries < 6 && !regress(g, &future, rule, slope, curvature); tries++)
            EACH(i) EACH(j) g->axes[i][j] /= 3;
        if (tries == 6) EACH(i) EACH(j) slope[i] = curvature[i][j] = 0;
        scale_negative_part(curvature, 0);
        /* A direction in which the state is certain has no part in the twist. */
        EACH(i) for (int j = 0; j <= i && g->axes[i][i] > 0; j++) {
            double entry = i == j;
            for (int k = j; k < i; k++) entry -= g->axes[i][k] * inverse[k][j];
            inverse[i][j] = entry / g->axes[i][i];
        }
        transpose(transposed, inverse);
        EACH(i) g->origin[i] = g->centre[i], g->slope[i] = dot(transposed[i], slope);
        multiply(product, curvature, inverse);
        multiply(g->curvature, transposed, product);
    }
}

/* Carry the mean and covariance of u through the twisted transitions. No centre moves by more than
 * `radius` standard deviations. Returns the furthest that one wanted to. */
static double carry_forward(const Series *s, Guide *guide, const Cubature *rule, double radius) {
    double furthest = 0;
    for (int64_t t = INITIAL_IS_SAMPLED; t <= s->steps; t++) {
        Guide *g = guide + t;
        if (g->untwisted) continue;
        const Stage stage = stage_of(s, guide, t);
        vdouble sums[N] = {0}, squares[N][N] = {0}, x[N], none[NOISES] = {0}, z[NOISES];
        double first[N], mean[N];
        for (int at = 0; at < POINTS; at += DOUBLE_LANES) {
            const vdouble weight = vload(rule->weight + at);
            Conditional c;
            vdouble d[N], spread[NOISES][N];
            states_of_points(t ? g - 1 : g, rule, at, x);
            condition(&stage, x, &c);
            twist_noise(&c, none, z), apply_noise(&c, z, d);
            EACH(i) {
                if (!at) first[i] = d[i][0];
                d[i] -= first[i], sums[i] += weight * d[i];
                EACH_NOISE(k) { /* spread = L^-1 loading */
                    spread[k][i] = c.loading[k][i];
                    for (int l = 0; l < k; l++) spread[k][i] -= c.lower[k][l] * spread[l][i];
                    spread[k][i] *= c.lower[k][k];
                }
                for (int j = 0; j <= i; j++) {
                    vdouble square = d[i] * d[j];
                    EACH_NOISE(k) square += spread[k][i] * spread[k][j];
                    squares[i][j] += weight * square;
                }
            }
        }
        Matrix covariance;
        double check = 0, distance = 0;
        EACH(i) {
            mean[i] = vsum(sums[i]);
            for (int j = 0; j <= i; j++)
                check += covariance[i][j] = covariance[j][i] =
                    vsum(squares[i][j]) - mean[i] * mean[j];
        }
        if (!isfinite(check)) continue;
        int turned_back = 0;
        EACH(i) turned_back |= (first[i] + mean[i]) * g->last_change[i] < 0;
        g->damping = turned_back ? fmin(g->damping + 1, MOST_DAMPING) : fmax(g->damping - 0.25, 0);
        const double share = g->damping ? exp2(-g->damping) : 1;
        EACH(i) {
            double change = g->last_change[i] = first[i] + mean[i];
            const double sd = sqrt(covariance[i][i]), rounding = 1e-10 * fabs(g->centre[i]);
            if (sd > rounding) {
                if (fabs(change) > distance * sd) distance = fabs(change) / sd;
                if (fabs(change) > radius * sd) change = copysign(radius * sd, change);
            } else { /* the component is certain */
                if (fabs(change) > rounding) distance = INFINITY;
                EACH(j) covariance[i][j] = covariance[j][i] = 0;
            }
            g->centre[i] += share * change;
        }
        Matrix axes;
        root(axes, covariance);
        EACH(i) EACH(j) g->axes[i][j] = share * axes[i][j] + (1 - share) * g->axes[i][j];
        g->residual = distance;
        if (distance > furthest) furthest = distance;
    }
    return furthest;
}

/* Fit the twist, and then move its points to where it leads. Finds the furthest move. */
void controlled_refit(const Series *s, Guide *guide, double radius, double *furthest) {
    Cubature rule;
    fill_cubature(&rule);
    fit_backward(s, guide, &rule);
    *furthest = carry_forward(s, guide, &rule, radius);
}

/* Choose row t's constant term, once those of later rows are chosen. `x` is (N, width), and holds
 * draws of the state given the earlier rows; `scratch` is (2, width). The choice is that of least
 * variance in the weights, future / psi, on those draws. */
void controlled_defend(const Series *s, Guide *guide, int64_t t, const double *x, int64_t width,
                       double *scratch) {
    Guide *g = guide + t;
    const Future future = future_of(s, guide, t);
    double *wanted = scratch, *twist = scratch + width;
    vdouble peaks[2] = {vsplat(-INFINITY), vsplat(-INFINITY)}, sum = vsplat(0);
    for (int64_t at = 0; at < width; at += DOUBLE_LANES) {
        vdouble d[N];
        EACH(i) d[i] = vload(x + i * width + at);
        vstore(wanted + at, vmax(log_future(&future, d, 1), vsplat(-INFINITY)));
        deviate(g, d);
        vstore(twist + at, vmax(log_psi(g, d), vsplat(-INFINITY)));
        peaks[0] = vmax(vload(wanted + at), peaks[0]), peaks[1] = vmax(vload(twist + at), peaks[1]);
    }
    const double most_wanted = vlargest(peaks[0]), most_twist = vlargest(peaks[1]);
    for (int64_t at = 0; at < width; at += DOUBLE_LANES) {
        vstore(wanted + at, vexp(2 * (vload(wanted + at) - most_wanted)));
        vstore(twist + at, vexp(vload(twist + at) - most_twist));
        sum += vload(twist + at);
    }
    const double mean = vsum(sum) / width;
    double least = INFINITY, constant = 16 * mean / (1 << 2 * (DEFENSIVE_WEIGHTS - 1));
    g->defensive_weight = -INFINITY;
    for (int size = 0; size < DEFENSIVE_WEIGHTS; size++, constant *= 4) {
        sum = vsplat(0);
        for (int64_t at = 0; at < width; at += DOUBLE_LANES)
            sum += vload(wanted + at) / (vload(twist + at) + constant);
        const double second_moment = (mean + constant) * vsum(sum);
        if (!(second_moment < 0.995 * least)) continue;
        least = second_moment;
        if (size) g->defensive_weight = most_twist + log(constant); /* the smallest stands for none */
    }
}

/* Add to `out`, which is (2, N), how far from a straight line in the noise each component is at
 * row t, given the state `x`: first as it stands, and then as a logarithm. */
void controlled_bend(const Series *s, int64_t t, const double *x, double *out) {
    KNOW(known, draw_state, row_of(s, t), NULL);
    vdouble given[N], z[NOISES], at[3][N];
    EACH(i) given[i] = vsplat(x[i]);
    for (int side = 0; side < 3; side++) {
        EACH_NOISE(k) z[k] = vsplat((side - 1) / sqrt(k + 1));
        draw_state(known, given, z, NULL, at[side]);
    }
    EACH(i) {
        const double low = at[0][i][0], middle = at[1][i][0], high = at[2][i][0];
        out[i] += fabs((low + high - 2 * middle) / (high - low));
        out[N + i] += fabs((log(low) + log(high) - 2 * log(middle)) / log(high / low));
    }
}

#include "twisted.h"
