// The one step in simulating a linear model that is not a product of whole arrays.

// Add to each of the `rows` the matrix, given column by column, times the row before it.
void accumulate(long rows, long size, const double *restrict columns, double *states) {
    for (long t = 1; t < rows; t++) {
        const double *restrict before = states + (t - 1) * size;
        double *restrict x = states + t * size;
        for (long j = 0; j < size; j++)
            for (long i = 0; i < size; i++) x[i] += columns[j * size + i] * before[j];
    }
}
