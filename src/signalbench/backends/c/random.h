/* Random numbers a vector at a time: each lane runs its own SFC64, the generator of that name in
 * NumPy. A stream's state is STREAM_WORDS words that the caller owns. */
#pragma once

#include "functions.h"
#include "vector.h"

#define STREAM_WORDS 32 /* four for each of the widest vector's lanes */

typedef struct {
    vulong a, b, c, counter;
} Random;

INLINE Random open_stream(const uint64_t *stream) {
    Random random;
    memcpy(&random, stream, sizeof random);
    return random;
}

INLINE void close_stream(uint64_t *stream, const Random *random) {
    memcpy(stream, random, sizeof *random);
}

INLINE vulong random_bits(Random *r) {
    vulong bits = r->a + r->b + r->counter;
    r->counter += 1;
    r->a = r->b ^ (r->b >> 11);
    r->b = r->c + (r->c << 3);
    r->c = ((r->c << 24) | (r->c >> 40)) + bits;
    return bits;
}

/* Strictly between 0 and 1. */
INLINE vdouble random_uniform(Random *r) {
    return from_bits((random_bits(r) >> 12) | to_bits(vsplat(1))) - (1 - 0x1p-53);
}

/* Room for `count` normals, which come two vectors at a time. */
#define NORMALS_ROOM(count) ((count) + 2 * FLOAT_LANES)

/* Standard normals in single precision, by Box and Muller's method. The radius comes from 31 bits,
 * so draws reach 6.66 standard deviations, beyond which lies 3e-11 of the distribution. */
SHARED void fill_normals(uint64_t *stream, float *restrict out, int64_t count) {
    Random random = open_stream(stream);
    for (int64_t i = 0; i < count; i += 2 * FLOAT_LANES) {
        vint level = (vint)((vuint)random_bits(&random) >> 1);
        vfloat u = TO_FLOATS(level) * 0x1p-31f + 0x1p-32f;
        vstoref(out + i, -2 * vlogf(u));
    }
    /* A second loop, since two short chains of dependent operations overlap better than one. */
    for (int64_t i = 0; i < count; i += 2 * FLOAT_LANES) {
        vint turn = (vint)random_bits(&random);
        /* Half the angle, within +-pi/4; the lowest bit mirrors it into the left half-plane. */
        vfloat h = TO_FLOATS(turn) * (float)(M_PI_4 * 0x1p-31), q = h * h;
        vfloat sine = h * (1 + q * (-1 / 6.f + q * (1 / 120.f + q * (-1 / 5040.f))));
        vfloat cosine = 1 + q * (-1 / 2.f + q * (1 / 24.f + q * (-1 / 720.f + q * (1 / 40320.f))));
        vfloat radius = from_bitsf(to_bitsf(vsqrtf(vloadf(out + i))) ^ ((vuint)turn << 31));
        vfloat twice = 2 * radius * sine;
        vstoref(out + i, radius - twice * sine);
        vstoref(out + i + FLOAT_LANES, twice * cosine);
    }
    close_stream(stream, &random);
}
