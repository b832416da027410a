// The one step in simulating a linear model that is not a product of whole arrays.
#include <stdint.h>

// Add to each of the `rows` the matrix, given column by column, times the row before it.
void accumulate(int64_t rows, int64_t size, const double *restrict columns, double *states) {
    for (int64_t t = 1; t < rows; t++) {
        const double *restrict before = states + (t - 1) * size;
        double *restrict x = states + t * size;
        for (int64_t j = 0; j < size; j++)
            for (int64_t i = 0; i < size; i++) x[i] += columns[j * size + i] * before[j];
    }
}
