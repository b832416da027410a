/* A model's formulas on vectors of particles, and the loops that apply them. */
#pragma once

#include "cloud.h"

/* `k` is what all particles share, `x` the state given, and `z` noise or the next state. Exact
 * samplers take their random numbers from `stream`. Each component is `parts` vectors in a row. */
#define VECTOR_FORMULA(name, shared, parts)                                                    \
    enum { name##_shared = shared, name##_parts = parts };                                     \
    INLINE void name(UNUSED const double *k, UNUSED const vdouble *x, UNUSED const vdouble *z, \
                     UNUSED uint64_t *stream, vdouble *out)
/* Declare and fill `known` for a formula. */
#define KNOW(known, name, row, y)      \
    double known[name##_shared] = {0}; \
    name##_known(row, NULL, y, known)

#include "generated.h"

#define EACH_STATE(i) for (int i = 0; i < STATES; i++)

/* Run `body` on each vector of particles `i`, with `noises` fresh standard normal vectors in z. */
#define FOR_PARTICLES(width, stream, noises, ...)                                        \
    for (int64_t first = 0; first < width; first += TILE) {                                 \
        ALIGNED float noise[NORMALS_ROOM(TILE * noises)];                                \
        const int64_t size = tile_size(width, first);                                       \
        fill_normals(stream, noise, size * noises);                                      \
        for (int64_t at = 0, i = first; at < size; at += DOUBLE_LANES, i += DOUBLE_LANES) { \
            vdouble z[noises];                                                           \
            for (int j = 0; j < noises; j++) z[j] = vwiden(noise + j * size + at);       \
            __VA_ARGS__                                                                  \
        }                                                                                \
    }

/* The same for a formula that takes blocks of `parts` vectors. `load` fills `in` for vector i. Once a
 * block is full, `apply` turns the arrays `block` and `normals` into `results`, and `store` is run
 * with each vector's `out` and `place`. The last block may be only partly filled. */
#define FOR_BLOCKS(width, stream, noises, parts, inputs, outputs, load, apply, store)           \
    vdouble block[inputs][parts] = {0}, normals[noises][parts] = {0};                           \
    FOR_PARTICLES(width, stream, noises, {                                                      \
        const int last = i / DOUBLE_LANES % parts;                                              \
        vdouble in[inputs], results[outputs][parts], out[outputs + VARYING];                    \
        load;                                                                                   \
        for (int j = 0; j < inputs; j++) block[j][last] = in[j];                                \
        for (int j = 0; j < noises; j++) normals[j][last] = z[j];                               \
        if (last < parts - 1 && i + DOUBLE_LANES < width) continue;                             \
        apply;                                                                                  \
        const int64_t first_in_block = i - last * DOUBLE_LANES;                                    \
        for (int part = 0; part <= last; part++) {                                              \
            const int64_t place = first_in_block + part * DOUBLE_LANES;                            \
            for (int j = 0; j < outputs; j++) out[j] = results[j][part];                        \
            store;                                                                              \
        }                                                                                       \
    })

/* Define a function that applies a distribution to `width` states `x`, and writes its means,
 * variances and draws `to` an array of (3, size, width). The draws may overwrite `x`. */
#define DEFINE_DESCRIBE(name, formula, size_, noises)                                            \
    static UNUSED void name(Row row, uint64_t *stream, int64_t width, const double *x,           \
                            double *to) {                                                        \
        KNOW(known, formula, row, NULL);                                                         \
        FOR_BLOCKS(width, stream, noises, formula##_parts, STATES, 3 * size_,                    \
                   EACH_STATE(j) in[j] = vload(x + j * width + i),                               \
                   formula(known, (vdouble *)block, (vdouble *)normals, stream,                  \
                           (vdouble *)results),                                                  \
                   for (int j = 0; j < 3 * size_; j++) vstore(to + j * width + place, out[j]))   \
    }
