// NumPy's own standard normals, sooner; see normals.py.
#include <stdint.h>
#include <string.h>

// `bitgen_t` in NumPy's C interface.
typedef struct {
    void *state;
    uint64_t (*next_uint64)(void *);
    uint32_t (*next_uint32)(void *);
    double (*next_double)(void *);
    uint64_t (*next_raw)(void *);
} Bits;

typedef struct {
    Bits source;
    uint64_t sign;  // that was taken out of the last word
} Unsigned;

// A word's low byte is the ziggurat's layer, and the next bit is the sign. Layer 0, which leads to
// the tail, has another.
static uint64_t next_word(void *state) {
    Unsigned *own = state;
    const uint64_t word = own->source.next_uint64(own->source.state);
    own->sign = word & 0xff ? word & 0x100 : 0;
    return word ^ own->sign;
}

static double next_double(void *state) {
    const Unsigned *own = state;
    return own->source.next_double(own->source.state);
}

int64_t fill(double (*normal)(Bits *), const Bits *source, int64_t count, uint64_t *out) {
    Unsigned own = {*source, 0};
    Bits bits = {.state = &own, .next_uint64 = next_word, .next_double = next_double};
    for (int64_t i = 0; i < count; i++) {
        const double size = normal(&bits);
        memcpy(out + i, &size, sizeof size);
        out[i] ^= own.sign << 55;
    }
    return 0;
}
