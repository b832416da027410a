// The watch for a lost signal, over many rows and sensors.
#include <stdint.h>

#include "watch.h"

int64_t watch_rows(Watch *watches, const double *periods, int64_t observed, int64_t unscored,
                   int64_t burst, int64_t begin, int64_t end, const double *y, const double *mean,
                   const double *variance) {
    for (int64_t t = begin; t < end; t++)
        for (int64_t i = 0; i < observed; i++)
            watch(watches + i, t + 1, unscored, burst, *y++, *mean++, *variance++, periods[i]);
    return 0;
}
