/* The kernels' building blocks, one at a time. Sizes are multiples of 16. */
#include "row.h"

#include "generated.h"

#define MAP(name, expression)                                   \
    void name(long size, const double *in, double *out) {       \
        for (long i = 0; i < size; i += DOUBLE_LANES) {         \
            vdouble x = vload(in + i);                          \
            vstore(out + i, expression);                        \
        }                                                       \
    }
MAP(exp_of, vexp(x))
MAP(log_of, vlog(x))
MAP(expm1_of, vexpm1(x))
MAP(log1p_of, vlog1p(x))
MAP(sin_of, vsin(x))
MAP(cos_of, vcos(x))

long lanes(void) { return DOUBLE_LANES; }

void bits(long size, uint64_t *stream, uint64_t *out) {
    Random random = open_stream(stream);
    for (long i = 0; i < size; i++) out[i] = random_bits(&random)[0];
}

void normals(long size, uint64_t *stream, float *out) { fill_normals(stream, out, size); }

void counts(long size, const double *rate, const double *z, double *out) {
    for (long i = 0; i < size; i++) out[i] = poisson_quantile(rate[i], z[i]);
}

void vector_counts(long size, const double *rate, const double *z, double *out) {
    for (long i = 0; i < size; i += DOUBLE_LANES)
        vstore(out + i, poisson_quantiles(vload(rate + i), vload(z + i)));
}

void block_counts(long size, const double *rate, const double *z, double *out) {
    vdouble rates[BLOCK], normals[BLOCK], found[BLOCK];
    for (long i = 0; i < size; i += BLOCK * DOUBLE_LANES) {
        memcpy(rates, rate + i, sizeof rates), memcpy(normals, z + i, sizeof normals);
        poisson_quantile_block(NULL, found, rates, normals);
        memcpy(out + i, found, sizeof found);
    }
}

void large_counts(long size, const double *mean, const double *p, const double *z, double *out) {
    for (long i = 0; i < size; i += DOUBLE_LANES)
        vstore(out + i, count_quantile(~(vlong){0}, vload(mean + i), vload(p + i), vload(z + i)));
}

/* `facts` holds the peak, and receives the ESS and the offset that resampling drew. */
void weigh_and_resample(long count, long width, uint64_t *stream, double *log_weight,
                        double *cumulative, int32_t *ancestors, double *facts) {
    Cloud c = {count, width, 1, 1, cumulative, log_weight, NULL, ancestors, {.row = 1}};
    memcpy(c.now.stream, stream, sizeof c.now.stream);
    Random random = open_stream(stream);
    weigh(&c, facts[0]);
    resample(&c);
    facts[0] = c.now.ess, facts[1] = random_uniform(&random)[0];
}

void summary(long width, double *weight, double *x, double *scratch, double *out) {
    const Summary band = {2, (double[]){TAIL, 1 - TAIL}, out, out + 1, out + 2};
    summarise(&(Sample){width, weight, 1, 0}, x, NULL, x, 0, 0, scratch, &band, 0);
}
