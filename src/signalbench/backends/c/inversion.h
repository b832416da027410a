// A quantile of any smooth distribution, by Newton's method within bounds that close in.
#pragma once

#include "vector.h"

// The probability below a value, and the density there.
typedef double Distribution(const void *context, double value, double *density);

// From a first `value`. The `tolerance` is a probability.
INLINE double quantile_of(Distribution *below, const void *context, double level, double low,
                          double high, double value, double tolerance) {
    double stride = high - low;
    for (int pass = 0; pass < 200; pass++) {
        double density;
        const double excess = below(context, value, &density) - level;
        if (fabs(excess) < tolerance) break;
        *(excess > 0 ? &high : &low) = value;
        double next = value - excess / density;
        // Between two modes, Newton's steps can swing to and fro without getting shorter.
        if (!(low < next && next < high && 2 * fabs(next - value) < stride)) next = (low + high) / 2;
        if (!((stride = fabs(next - value)) > 0)) break;
        value = next;
    }
    return value;
}
