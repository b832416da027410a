// The distribution of a reading, given weights on a set of states.
//
// It is a mixture of any kind of sensor, so its quantiles come from draws. Their states are spread
// evenly over the weights, and their normal noise over a lattice, which leaves little sampling error.
#include "../particles/formulas.h"
#include "../particles/quantiles.h"

// `x` is (STATES, count). On a grid it has one more row, the widths of the cells that the points of the
// component `axis` stand for. `noise` is (NOISES, DRAWS), and `cumulative` is
// scratch of count + 16, after a zero.
static void summarise_reading(Row row, int64_t count, int64_t axis, const double *x, const double *weights,
                              const double *noise, uint64_t *stream, double *cumulative,
                              double *scratch, const Summary *out, int64_t t) {
    static const double periods[OBSERVED] = {OBSERVED_PERIODS};
    double *ones = scratch + 3 * DRAWS, *described = ones + DRAWS, total = 0;
    int32_t chosen[DRAWS + 2];
    for (int64_t i = 0; i < count + 16; i++) {
        double weight = i < count ? weights[i] : 0;
        // Spreading over a cell adds to the variance what this takes away (Sheppard's correction).
        if (axis >= 0 && i > 0 && i < count - 1) weight -= (weights[i - 1] - 2 * weight + weights[i + 1]) / 24;
        cumulative[i] = total += weight > 0 ? weight : 0;
    }
    spread_slots(cumulative, count, DRAWS, 0.5, chosen);
    KNOW(known, describe_observation, row, NULL);
    for (int64_t i = 0; i < DRAWS; i += DOUBLE_LANES) {
        vdouble state[STATES], z[NOISES], results[3 * OBSERVED];
        EACH_STATE(j) state[j] = vgather(x + j * count, chosen + i);
        if (axis >= 0) {
            const vdouble through = vgather(cumulative, chosen + i), below = vgather(cumulative - 1, chosen + i);
            const vdouble mass = (EACH_LANE(lane) + (i + 0.5)) * (total / DRAWS);
            state[axis] += ((mass - below) / (through - below) - 0.5) * vgather(x + STATES * count, chosen + i);
        }
        for (int k = 0; k < NOISES; k++) z[k] = vload(noise + k * DRAWS + i);
        describe_observation(known, state, z, stream, results);
        for (int j = 0; j < 3 * OBSERVED; j++) vstore(described + j * DRAWS + i, results[j]);
        vstore(ones + i, vsplat(1));
    }
    const Sample sample = {DRAWS, ones, DRAWS, DRAWS / 2};
    for (int j = 0; j < OBSERVED; j++, described += DRAWS)
        summarise(&sample, described, described + OBSERVED * DRAWS, described + 2 * OBSERVED * DRAWS,
                  periods[j], 0, scratch, out, t * OBSERVED + j);
}

// The series comes after so many rows `before`. `x` and `weights` start at the row `begin`, and `x`
// moves on by `stride` with each row. Every row has the same random numbers.
int64_t summarise_readings(const Series *series, int64_t before, int64_t count, int64_t axis, const double *x,
                           int64_t stride, const double *weights, const double *noise,
                           const uint64_t *seed, double *cumulative, double *scratch,
                           const Summary *out, int64_t begin, int64_t end) {
    for (int64_t t = begin; t < end; t++, x += stride, weights += count) {
        uint64_t stream[STREAM_WORDS];
        Row row = row_of(series, t);
        row.index += before;
        memcpy(stream, seed, sizeof stream);
        summarise_reading(row, count, axis, x, weights, noise, stream, cumulative + 1, scratch, out, t);
    }
    return 0;
}
