/* A rough prediction of each row, from a few particles, for a filter that has seen no later row. */
#pragma once

#include "monitor.h"
#include "summary.h"

#define PROBES 16
#define SLIGHT 0.01 /* a ratio of variances */

DEFINE_DESCRIBE(foresee_state, describe_state, STATES, TRANSITION_NOISES)
DEFINE_DESCRIBE(foresee_observation, describe_observation, OBSERVED, OBSERVATION_NOISES)

static const double STATE_PERIOD[] = {STATE_PERIODS}, OBSERVATION_PERIOD[] = {OBSERVED_PERIODS};

static void predict_roughly(const Filter *f, Row row, uint64_t *stream, int resampled, Record *record) {
    const Cloud *c = &f->cloud;
    const int64_t t = c->now.row;
    double states[3][STATES][PROBES], observed[3][OBSERVED][PROBES], weight[PROBES];
    int32_t chosen[PROBES];
    if (resampled) for (int i = 0; i < PROBES; i++) chosen[i] = c->ancestors[i * c->count / PROBES];
    else spread_few(c, PROBES, chosen);
    EACH_STATE(j)
    for (int i = 0; i < PROBES; i++) states[2][j][i] = states_at(c, t)[j * c->width + chosen[i]];
    double *drawn = (double *)states + 2 * STATES * PROBES;
    foresee_state(row, stream, PROBES, drawn, (double *)states);
    int undefined = 0;
    for (int i = 0; i < STATES * PROBES; i++) undefined |= drawn[i] != drawn[i];
    record->undefined = undefined;
    EACH_STATE(j) {
        vdouble noise = vsplat(0), spread = vsplat(0);
        for (int i = 0; i < PROBES; i += DOUBLE_LANES) {
            const vdouble d = vload(states[0][j] + i) - states[0][j][PROBES / 2];
            noise += vload(states[1][j] + i), spread += d * d;
        }
        if (vsum(noise - SLIGHT * spread) <= 0) record->rigid = 1;
    }
    foresee_observation(row, stream, PROBES, drawn, (double *)observed);
    for (int j = 0; j < OBSERVED; j++) {
        Sample sample = {.width = PROBES, .weight = weight};
        for (int i = 0; i < PROBES; i++) weight[i] = fabs(observed[0][j][i]) < INFINITY;
        for (int i = 0; i < PROBES; i += DOUBLE_LANES) sample.total += vsum(vload(weight + i));
        while (!weight[sample.typical] && sample.typical < PROBES - 1) sample.typical++;
        find_moments(&sample, observed[0][j], observed[1][j], OBSERVATION_PERIOD[j],
                     record->mean + j, record->variance + j);
    }
}

INLINE Sample sample_of(const Cloud *c) {
    int32_t middle;
    spread_few(c, 1, &middle);
    return (Sample){c->width, c->weight, total_weight(c), middle};
}
