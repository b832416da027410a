/* Print each row's filtered mean and variance, and then the log-likelihood. "case.h" supplies the
 * numbers. */
#include <stdio.h>

#include "case.h"
#include "bootstrap.c"

#define COUNT 20001
#define WIDTH 20016

static double x[2 * WIDTH], log_weight[WIDTH], weights[WIDTH], scratch[9 * WIDTH];
static double filtered[4 * STEPS];
static int32_t ancestors[WIDTH + 2];

int main(void) {
    Filter f = {.series = {STEPS, 0, parameters, y, y, dt},
                .cloud = {COUNT, WIDTH, STATES, 1, x, log_weight, weights, ancestors, {0}}};
    memcpy(f.cloud.now.stream, stream, sizeof f.cloud.now.stream);
    begin(&f);
    filter(&f, NULL, STEPS, scratch, &(Summary){0, NULL, filtered, filtered + STEPS, NULL}, NULL);
    for (int t = 0; t < STEPS; t++) printf("%g %g\n", filtered[t], filtered[STEPS + t]);
    printf("%g\n", log_likelihood(&f.cloud));
    return 0;
}
