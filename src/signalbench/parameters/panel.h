// Many series end to end, and the one entry point that scores some of them.
//
// The includer defines `score`, and PARAMETERS before including this.
#pragma once

#include <stdint.h>
#include <string.h>

#include "row.h"

// Mirrors `_Panel` in compiled.py.
typedef struct {
    int64_t input_count;
    const int64_t *edges;   // where each series begins, and the last ends
    const int64_t *skipped; // each one's first rows, on which its likelihood is conditional
    const double *y, *inputs, *dt;
    const double *table; // whatever else the includer needs
    double *tape;        // what the backward pass needs of the forward one
} Panel;

// The log-likelihood of one series. Unless `slopes` is NULL, `weight` times its gradient is added.
static double score(const Series *series, const double *table, double *tape, double weight,
                    double *slopes);

// Rows of `parameters` and of `slopes` belong to the series, or if `shared` the first serves all.
void likelihoods(const Panel *panel, const double *parameters, int64_t width, int64_t shared,
                 const int64_t *chosen, int64_t count, double *values, double *slopes) {
    for (int64_t k = 0; k < count; k++) {
        const int64_t i = chosen[k], first = panel->edges[i], own = shared ? 0 : i;
        double *sum = slopes ? slopes + own * PARAMETERS : NULL;
        Series series = {
            .steps = panel->edges[i + 1] - first,
            .input_count = panel->input_count,
            .p = parameters + own * width,
            .y = panel->y + first * OBSERVED,
            .inputs = panel->inputs + first * panel->input_count,
            .dt = panel->dt + first,
        };
        values[k] = score(&series, panel->table, panel->tape, 1, sum);
        if ((series.steps = panel->skipped[i]))
            values[k] -= score(&series, panel->table, panel->tape, -1, sum);
    }
}
