/* Print, row by row, the filtered mean and variance, the predicted mean and the smoothed mean,
 * and then the bootstrap and the twisted log-likelihood. "case.h" supplies the numbers. */
#include <stdio.h>

#include "case.h"
#include "particles.c"

#define COUNT 4001
#define WIDTH 4016
#define PATHS 4000

static double x[2 * WIDTH], log_weight[WIDTH], scratch[9 * WIDTH];
static double filtered[4 * STEPS], predicted[4 * STEPS], observed[4 * STEPS];
static double past[STEPS * WIDTH], past_weight[STEPS * WIDTH], ends[PATHS], paths[STEPS * PATHS];
static int32_t ancestors[WIDTH + 2], past_ancestors[STEPS * WIDTH], chosen[PATHS];
static Guide guide[STEPS + 1];

static Filter started(int twisted) {
    Filter f = {{STEPS, 0, parameters, y, y, dt}, twisted ? guide : NULL, NULL,
                {COUNT, WIDTH, STATES, 1, x, log_weight, ancestors, {0}}};
    memcpy(f.cloud.now.stream, streams, sizeof f.cloud.now.stream);
    if (twisted) f.cloud.now.banked = twist_settle(&f.series, guide);
    begin(&f);
    return f;
}

int main(void) {
    Filter f = started(0);
    filter(&f, STEPS, scratch, filtered);
    f = started(0);
    predict(&f, STEPS, 1, streams + STREAM_WORDS, scratch, predicted, observed);
    f = started(0);
    History history = {0, past, past_weight, past_ancestors};
    remember(&f, STEPS, &history);
    for (int i = 0; i < PATHS; i += DOUBLE_LANES)
        search(cumulative_of(&f.cloud), COUNT, EACH_LANE((i + lane + 0.5) / PATHS), chosen + i);
    for (int i = 0; i < PATHS; i++) ends[i] = states_at(&f.cloud, STEPS)[chosen[i]];
    retrace(&f, STEPS - 1, &history, streams + STREAM_WORDS, PATHS, chosen, ends, paths);
    for (int t = 0; t < STEPS; t++) {
        double sum = 0;
        for (int i = 0; i < PATHS; i++) sum += paths[t * PATHS + i];
        printf("%g %g %g %g\n", filtered[t], filtered[STEPS + t], predicted[t], sum / PATHS);
    }
    printf("%.17g\n", log_likelihood_so_far(&f));
    f = started(1);
    advance(&f, STEPS);
    printf("%.17g\n", log_likelihood_so_far(&f));
    return 0;
}
