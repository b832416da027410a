/* The Gaussian approximation that guides the psi-auxiliary filter (Vihola, Helske and Franks 2020).
 *
 * The dynamics are x_t = A x_{t-1} + b + N(0, Q). Each row's log density g is replaced by its
 * quadratic expansion about a path, the `centre`. Newton's method moves that path to the posterior
 * mode, where this is Laplace's approximation; a linear-Gaussian model needs one step. Q is never
 * inverted, so it may be singular: a path is written x_t = A x_{t-1} + b + Q shock_t. */
#include "filter.h"
#include "matrix.h"

/* Row t's part of the approximation, from t = 0. Deviations d are from the centre. */
typedef struct Guide {
    double centre[N], shock[N];
    double next[N], next_shock[N]; /* where Newton's step leads */
    double log_density, slope[N];  /* g = log_density + slope'd - d'curvature d / 2 */
    Matrix curvature;
    /* As a function of the prior mean m of d, the log density of rows t onwards is
     * information'm - m'information_matrix m / 2. Given those rows, the mean of d is
     * shrinkage m plus a constant. */
    double information[N];
    Matrix information_matrix, shrinkage;
    Matrix covariance; /* of d given all rows, under Laplace's approximation */
} Guide;

typedef struct {
    double mean[N];
    Matrix q, a;
} Dynamics;

INLINE Dynamics dynamics(const Series *s, int64_t t, const double *previous) {
    double flat[N + 2 * N * N] = {0};
    if (t) transition_moments(row_of(s, t - 1), previous, NULL, flat);
    else initial_moments(row_of(s, 0), NULL, NULL, flat);
    Dynamics d;
    memcpy(&d, flat, sizeof d);
    return d;
}

/* Replace g's slope and second derivatives at the centre by their averages over the posterior, as
 * 2N points give them. That takes out the drift which g's skew puts in the weights, and most of
 * their variance. A large change means that g is far from quadratic, and is not trusted. */
INLINE void average(Row row, Guide *g, const double *y, double *derivatives) {
    double mean[N + N * N] = {0}, one[N + N * N], x[N], change = 0;
    Matrix axes;
    root(axes, g->covariance);
    for (int point = 0; point < 2 * N; point++) {
        EACH(i) x[i] = g->centre[i] + (point % 2 ? sqrt(N) : -sqrt(N)) * axes[i][point / 2];
        observation_derivatives(row, x, y, one);
        for (int i = 0; i < N + N * N; i++) mean[i] += one[i] / (2 * N);
    }
    EACH(i) change += fabs(mean[i] - derivatives[i]) * sqrt(g->covariance[i][i]);
    EACH(i) EACH(j)
        change += fabs((mean[N + i * N + j] - derivatives[N + i * N + j]) * g->covariance[i][j]);
    if (change < 0.5 * N) memcpy(derivatives, mean, sizeof mean);
}

/* Expand g about the centre. Where it is not concave, a search takes the size of its curvature,
 * which keeps steps short, and the final guide takes none, which keeps proposals wide. */
INLINE void expand(const Series *s, Guide *g, int64_t t, int searching) {
    double derivatives[N + N * N] = {0};
    const Reading r = reading_at(s, t ? t - 1 : 0);
    if (t && r.seen) {
        observation_derivatives(r.row, g->centre, r.y, derivatives);
        if (!EXACT && !searching) average(r.row, g, r.y, derivatives);
    }
    EACH(i) g->slope[i] = derivatives[i];
    EACH(i) EACH(j) g->curvature[i][j] = -derivatives[N + i * N + j];
    if (!EXACT) scale_negative_part(g->curvature, searching ? -1 : 0);
}

INLINE double log_density(const Series *s, int64_t t, const double *x) {
    double value = 0;
    const Reading r = reading_at(s, t ? t - 1 : 0);
    if (t && r.seen) observation_log_density(r.row, x, r.y, &value);
    return value;
}

/* The matrices of one backward step. A linear model's soon repeat, and are then not found again. */
typedef struct {
    Matrix precision, q, a;                       /* what the step was given */
    Matrix shrinkage, information_matrix, onward; /* the last is the precision of the row before */
    double determinant;
} BackwardStep;

INLINE void step_matrices(BackwardStep *step, Matrix precision, Dynamics *d) {
    int same = EXACT;
    EACH(i) EACH(j)
        same &= (step->precision[i][j] == precision[i][j]) & (step->q[i][j] == d->q[i][j]) &
                (step->a[i][j] == d->a[i][j]);
    if (same) return;
    Matrix product, transposed;
    EACH(i) EACH(j) {
        step->precision[i][j] = precision[i][j];
        step->q[i][j] = d->q[i][j], step->a[i][j] = d->a[i][j];
    }
    multiply(product, d->q, precision);
    EACH(i) product[i][i] += 1;
    step->determinant = invert(step->shrinkage, product);
    multiply(product, precision, step->shrinkage);
    EACH(i) EACH(j) step->information_matrix[i][j] = (product[i][j] + product[j][i]) / 2;
    transpose(transposed, d->a);
    multiply(product, step->information_matrix, d->a);
    multiply(step->onward, transposed, product);
}

/* The backward information filter. Returns the sum of log det(I + Q precision). */
static double filter_backward(const Series *s, Guide *guide, int searching) {
    double later[N] = {0}, log_determinant = 0, determinant = 1;
    BackwardStep step = {.precision = {{NAN}}};
    for (int64_t t = s->steps; t >= 0; t--) {
        Guide *g = guide + t;
        Dynamics d = dynamics(s, t, guide[t ? t - 1 : 0].centre);
        expand(s, g, t, searching);
        Matrix precision, transposed;
        EACH(i) later[i] += g->slope[i];
        EACH(i) EACH(j) precision[i][j] = step.onward[i][j] + g->curvature[i][j];
        step_matrices(&step, precision, &d);
        determinant *= step.determinant;
        if (determinant > 1e30) log_determinant += log(determinant), determinant = 1;
        memcpy(g->shrinkage, step.shrinkage, sizeof(Matrix));
        memcpy(g->information_matrix, step.information_matrix, sizeof(Matrix));
        transpose(transposed, g->shrinkage);
        EACH(i) g->information[i] = dot(transposed[i], later);

        double drift[N], gradient[N];
        EACH(i) drift[i] = d.mean[i] - g->centre[i];
        EACH(i) gradient[i] = g->information[i] - dot(g->information_matrix[i], drift);
        transpose(transposed, d.a);
        EACH(i) later[i] = dot(transposed[i], gradient);
    }
    return log_determinant + log(determinant);
}

/* Set `next` to the approximation's mode. */
static void find_mode(const Series *s, Guide *guide) {
    double x[N] = {0}, drift[N];
    for (int64_t t = 0; t <= s->steps; t++) {
        Guide *g = guide + t;
        Dynamics d = dynamics(s, t, x);
        EACH(i) drift[i] = d.mean[i] - g->centre[i];
        EACH(i) g->next_shock[i] = g->information[i] - dot(g->information_matrix[i], drift);
        EACH(i) g->next[i] = x[i] = d.mean[i] + dot(d.q[i], g->next_shock);
    }
}

/* Set `covariance`, from the last backward pass. */
static void find_covariances(const Series *s, Guide *guide) {
    Matrix covariance = {{0}}, gain, product;
    for (int64_t t = 0; t <= s->steps; t++) {
        Guide *g = guide + t;
        Dynamics d = dynamics(s, t, g->centre);
        multiply(gain, g->shrinkage, d.a);
        multiply(product, gain, covariance);
        multiply(covariance, g->shrinkage, d.q);
        EACH(i) EACH(j) g->covariance[i][j] = covariance[i][j] += dot(product[i], gain[j]);
    }
}

/* The log joint density of the path at `next`, without the prior's normalising constant. */
static double log_joint(const Series *s, Guide *restrict guide) {
    double sum = 0;
    for (int64_t t = 0; t <= s->steps; t++) {
        Guide *g = guide + t;
        Dynamics d = dynamics(s, t, g->next);
        double term = g->log_density = log_density(s, t, g->next);
        EACH(i) term -= g->next_shock[i] * dot(d.q[i], g->next_shock) / 2;
        sum += term;
    }
    return sum;
}

/* Centre the guide on the prior mean, and find that path's log joint density. */
void laplace_start(const Series *s, Guide *guide, double *result) {
    memset(guide, 0, (s->steps + 1) * sizeof *guide);
    find_mode(s, guide);
    for (int64_t t = 0; t <= s->steps; t++) EACH(i) guide[t].centre[i] = guide[t].next[i];
    *result = log_joint(s, guide);
}

/* One Newton step, halved until the log joint density rises above `before`. Finds its value. */
void laplace_improve(const Series *s, Guide *guide, double before, double *result) {
    filter_backward(s, guide, 1);
    find_mode(s, guide);
    for (int halvings = 0; halvings < 40; halvings++) {
        const double after = log_joint(s, guide);
        for (Guide *g = guide; g <= guide + s->steps; g++) EACH(i) {
            if (after >= before) {
                g->centre[i] = g->next[i], g->shock[i] = g->next_shock[i];
            } else {
                g->next[i] = (g->next[i] + g->centre[i]) / 2;
                g->next_shock[i] = (g->next_shock[i] + g->shock[i]) / 2;
            }
        }
        *result = after >= before ? after : before;
        if (after >= before) return;
    }
}

/* Fix the approximation, restate it about its mode `next`, and find its log-likelihood. */
void laplace_finish(const Series *s, Guide *guide, double *result) {
    if (!EXACT) find_covariances(s, guide);
    const double log_determinant = filter_backward(s, guide, 0);
    find_mode(s, guide);
    for (Guide *g = guide; g <= guide + s->steps; g++)
        EACH(i) EACH(j) g->slope[i] -= g->curvature[i][j] * (g->next[j] - g->centre[j]);
    *result = log_joint(s, guide) - log_determinant / 2;
}

/* Row t's twisted transition, x = next + gain (previous - its next) + noise_root z. */
typedef struct {
    double from[N], to[N], log_density, slope[N];
    Matrix gain, noise_root, curvature;
} Twist;

INLINE Twist twist_of(const Series *s, Guide *guide, int64_t t) {
    Guide *g = guide + t;
    Dynamics d = dynamics(s, t, g->next);
    Twist twist = {.log_density = g->log_density};
    Matrix covariance;
    EACH(i) twist.from[i] = guide[t ? t - 1 : 0].next[i], twist.to[i] = g->next[i];
    memcpy(twist.slope, g->slope, sizeof twist.slope);
    memcpy(twist.curvature, g->curvature, sizeof(Matrix));
    multiply(twist.gain, g->shrinkage, d.a);
    multiply(covariance, g->shrinkage, d.q);
    root(twist.noise_root, covariance);
    return twist;
}

/* Draw from the twisted transition, and return the approximation of g at the draw. */
INLINE vdouble propose(const Twist *twist, const vdouble *x, const vdouble *z,
                       UNUSED uint64_t *stream, vdouble *out) {
    vdouble d[N], approximation = vsplat(twist->log_density);
    EACH(i) {
        d[i] = vsplat(0);
        EACH(j)
            d[i] += twist->gain[i][j] * (x[j] - twist->from[j]) + twist->noise_root[i][j] * z[j];
        out[i] = twist->to[i] + d[i];
    }
    EACH(i) {
        vdouble slope = vsplat(twist->slope[i]);
        EACH(j) slope -= twist->curvature[i][j] / 2 * d[j];
        approximation += slope * d[i];
    }
    return approximation;
}

#include "twisted.h"
