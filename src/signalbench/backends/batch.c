// Evaluate one formula for many members, a vector of them at a time if VECTORISED.
// batch.py supplies it as "generated.h", with the array and the column of each of its arguments.
#include "lanes.h"
#include "row.h"

#include "generated.h"

// Mirrors the table that batch.py passes. A stride of zero serves all members with one row.
typedef struct {
    const double *values;
    int64_t stride;
} Table;

void evaluate(int64_t members, const Table *tables, uint64_t *stream, double *results) {
    enum { LANES = sizeof(Value) / sizeof(double) };
    Value x[ARGUMENTS + 1];
    for (int64_t first = 0; first < members; first += LANES) {
        const int64_t count = members - first < LANES ? members - first : LANES;
        for (int i = 0; i < ARGUMENTS; i++) {
            const Table table = tables[sources[i][0]];
            const double *column = table.values + first * table.stride + sources[i][1];
            if (first && !table.stride) continue;
#if VECTORISED
            x[i] = EACH_LANE(column[(lane < count ? lane : 0) * table.stride]);
#else
            x[i] = *column;
#endif
        }
#if VECTORISED
        Value out[RESULTS];
        formula(x, stream, out);
        for (int64_t lane = 0; lane < count; lane++)
            for (int i = 0; i < RESULTS; i++) results[(first + lane) * RESULTS + i] = out[i][lane];
#else
        (void)count;
        formula(x, stream, results + first * RESULTS);
#endif
    }
}
