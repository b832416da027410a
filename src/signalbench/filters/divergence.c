// The watch for a lost signal, over many rows and sensors.
#include <stdint.h>

#include "watch.h"

int64_t watch_rows(Watch *watches, const double *periods, int64_t observed, int64_t unscored,
                   int64_t burst, int64_t begin, int64_t end, const double *y, const double *mean,
                   const double *variance) {
    for (int64_t i = 0; i < observed; i++) {
        Watch own = watches[i];  // which can stay in registers
        for (int64_t t = begin, k = i; t < end; t++, k += observed)
            watch(&own, t + 1, unscored, burst, y[k], mean[k], variance[k], periods[i]);
        watches[i] = own;
    }
    return 0;
}
