/* A stacked LSTM over windows, from a zero state, with a linear read-out of its last output. If it
 * is `stateful`, it goes on from a state that the caller keeps, and is read out at every time.
 *
 *     i, f, g, o = x W_ih' + b_ih + h W_hh' + b_hh
 *     c = sigmoid(f) c + sigmoid(i) tanh(g);   h = sigmoid(o) tanh(c)
 *
 * The flat parameters are W_ih, W_hh, b_ih and b_hh of each layer, laid out as in torch, and then
 * the read-out's weights and biases. Windows go through in tiles that fit the first-level cache.
 * The caller owns all memory: `lstm_workspace` floats, which carry a forward pass to its backward
 * pass. */
#include <stdint.h>

#include "dense.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#define TILE 32 /* windows; a multiple of BLOCK_ROWS */
/* As in heads.py. */
#define LEAST_VARIANCE 1e-5f
#define LARGEST_LOG_VARIANCE 20.f

/* Whose activations are kept for a backward pass. */
enum Keep { KEEP_NONE, KEEP_ALL, KEEP_TILE };

typedef struct {
    int64_t inputs, units, layers, outputs;
    int64_t windows, lags;
    int64_t keep; /* a Keep */
    int64_t stateful;
} Shape;

/* A map with a bias. A layer has a second of each, for its own previous output. */
typedef struct {
    Dense input, recurrent;
    int64_t bias_offset, biases;
    float *bias, *bias_gradient;
} Layer;

typedef struct {
    Shape shape;
    Layer *layers;                 /* the read-out comes last */
    int64_t width;                    /* of a row of h */
    int64_t time_stride, tile_stride; /* between records; zero where they overwrite each other */
    float *records, *y;            /* y holds one tile's outputs, or their gradient */
    float *dh, *dc, *dgates, *dx;
    int64_t size;
} Network;

/* One layer's activations, for one tile at one time. `squashed` is tanh(c). */
typedef struct {
    float *x, *gates, *c, *squashed, *h;
} Record;

/* The times of a window that are read out, which are its last. */
INLINE int64_t read_times(Shape s) { return s.stateful ? s.lags : 1; }

static float *take(Network *net, float *workspace, int64_t count) {
    net->size += count;
    return workspace ? workspace + net->size - count : NULL;
}

static Dense take_dense(Network *net, float *workspace, int64_t *offset, Dense d) {
    d.x_width = round_up(d.inputs, FLOAT_LANES);
    d.y_width = d.groups * round_up(d.outputs, FLOAT_LANES);
    d.offset = *offset;
    *offset += dense_size(&d);
    d.transposed = take(net, workspace, d.inputs * d.y_width);
    d.padded = take(net, workspace, net->shape.keep ? d.y_width * d.x_width : 0);
    d.gradient = take(net, workspace, net->shape.keep ? d.inputs * d.y_width : 0);
    return d;
}

/* Share out the workspace, or only count it if it is NULL. */
static Network lay_out(Shape s, Layer *layers, float *workspace) {
    Network net = {.shape = s, .layers = layers, .width = round_up(s.units, FLOAT_LANES)};
    int64_t offset = 0;
    for (int64_t l = 0; l <= s.layers; l++) {
        Layer *layer = layers + l;
        int lstm = l < s.layers;
        Dense map = {.outputs = lstm ? s.units : s.outputs, .groups = lstm ? 4 : 1};
        map.inputs = l ? s.units : s.inputs;
        layer->input = take_dense(&net, workspace, &offset, map);
        map.inputs = lstm ? s.units : 0;
        layer->recurrent = take_dense(&net, workspace, &offset, map);
        layer->bias_offset = offset;
        layer->biases = lstm ? 2 : 1;
        offset += layer->biases * map.groups * map.outputs;
        layer->bias = take(&net, workspace, layer->input.y_width);
        layer->bias_gradient = take(&net, workspace, layer->input.y_width);
    }
    int64_t x_size = TILE * layers[0].input.x_width, h_size = TILE * net.width;
    net.y = take(&net, workspace, read_times(s) * TILE * layers[s.layers].input.y_width);
    net.dh = take(&net, workspace, s.keep ? s.lags * h_size : 0);
    net.dc = take(&net, workspace, h_size);
    net.dgates = take(&net, workspace, 4 * h_size);
    net.dx = take(&net, workspace, x_size);
    int64_t step_size = x_size + s.layers * 7 * h_size, tiles = round_up(s.windows, TILE) / TILE;
    net.time_stride = s.keep ? step_size : 0;
    net.tile_stride = s.keep == KEEP_ALL ? (s.stateful + s.lags) * step_size : 0;
    net.records = take(&net, workspace, step_size + (s.stateful + s.lags - 1) * net.time_stride +
                                            (tiles - 1) * net.tile_stride);
    return net;
}

/* The time -1 holds the state that a stateful network goes on from. */
INLINE Record record(const Network *net, int64_t first, int64_t t, int64_t layer) {
    int64_t x_size = TILE * net->layers[0].input.x_width, h_size = TILE * net->width;
    float *x = net->records + first / TILE * net->tile_stride;
    x += (t + net->shape.stateful) * net->time_stride;
    float *gates = x + x_size + layer * 7 * h_size;
    return (Record){layer ? gates - h_size : x, gates, gates + 4 * h_size, gates + 5 * h_size,
                    gates + 6 * h_size};
}

/* Gradients through saturated gates sink to subnormal numbers, which x86 is very slow at.
 * Returns the mode to restore. */
INLINE unsigned flush_subnormals(void) {
#ifdef __SSE__
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040); /* flush results to zero, and read operands as zero */
    return mode;
#else
    return 0;
#endif
}

INLINE void restore_mode(__attribute__((unused)) unsigned mode) {
#ifdef __SSE__
    _mm_setcsr(mode);
#endif
}

/* 2^y - 1, to a relative 5e-7 even near zero, where FTRL leaves the activations of a new network.
 * It levels off at |y| = 126, long after the gates have. NaN stays NaN. */
INLINE vfloat power_less_one(vfloat y) {
    const float c1 = M_LN2, c2 = c1 * c1 / 2, c3 = c2 * c1 / 3, c4 = c3 * c1 / 4,
                c5 = c4 * c1 / 5, c6 = c5 * c1 / 6; /* Taylor's series */
    y = vmaxf(vsplatf(-126), vminf(vsplatf(126), y));
    vfloat shifted = y + (ROUNDERF + 127), r = y - (shifted - (ROUNDERF + 127));
    vfloat whole = (vfloat)((vuint)shifted << 23);
    vfloat series = c1 + r * (c2 + r * (c3 + r * (c4 + r * (c5 + r * c6))));
    return whole * r * series + (whole - 1);
}

INLINE vfloat sigmoid(vfloat x) { return 1 / (2 + power_less_one(x * (float)-M_LOG2E)); }

INLINE vfloat squash(vfloat x) {
    vfloat e = power_less_one(x * (float)(2 * M_LOG2E));
    return e / (e + 2);
}

/* From the gates' inputs to c and h. `c_before` is NULL at the first time. Short loops let the
 * CPU overlap many of these long chains of dependent operations. */
static void cell_forward(Record now, const float *c_before, int64_t rows, int64_t width) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = 0; k < width; k += FLOAT_LANES) {
            float *gate = now.gates + 4 * row * width + k;
            vfloat i = sigmoid(vloadf(gate)), f = sigmoid(vloadf(gate + width));
            vfloat g = squash(vloadf(gate + 2 * width)), o = sigmoid(vloadf(gate + 3 * width));
            vfloat before = c_before ? vloadf(c_before + row * width + k) : vsplatf(0);
            vstoref(gate, i), vstoref(gate + width, f);
            vstoref(gate + 2 * width, g), vstoref(gate + 3 * width, o);
            vstoref(now.c + row * width + k, f * before + i * g);
        }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = 0; k < width; k += FLOAT_LANES) {
            int64_t at = row * width + k;
            vfloat squashed = squash(vloadf(now.c + at));
            vstoref(now.squashed + at, squashed);
            vstoref(now.h + at, vloadf(now.gates + (4 * row + 3) * width + k) * squashed);
        }
}

/* From dh and dc to the gradient of the gates' inputs and of the bias, and to the earlier dc. */
static void cell_backward(Record now, const float *c_before, int64_t rows, int64_t width,
                          const float *dh, float *dc, float *dgates, float *dbias) {
    for (int64_t k = 0; k < width; k += FLOAT_LANES) {
        vfloat sums[4] = {0};
        for (int64_t row = 0; row < rows; row++) {
            int64_t at = row * width + k, gate = 4 * row * width + k;
            vfloat i = vloadf(now.gates + gate), f = vloadf(now.gates + gate + width);
            vfloat g = vloadf(now.gates + gate + 2 * width);
            vfloat o = vloadf(now.gates + gate + 3 * width), s = vloadf(now.squashed + at);
            vfloat before = c_before ? vloadf(c_before + at) : vsplatf(0);
            vfloat out = vloadf(dh + at) * o, cell = vloadf(dc + at) + out * (1 - s * s);
            vfloat d[4] = {cell * i * g * (1 - i), cell * f * before * (1 - f),
                           cell * i * (1 - g * g), out * s * (1 - o)};
            vstoref(dc + at, cell * f);
            for (int j = 0; j < 4; j++) vstoref(dgates + gate + j * width, d[j]), sums[j] += d[j];
        }
        for (int j = 0; j < 4; j++)
            vstoref(dbias + j * width + k, vloadf(dbias + j * width + k) + sums[j]);
    }
}

INLINE void copy_rows(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
    for (int64_t k = 0; k < columns; k++)
        for (int64_t row = 0; row < rows; row++)
            to[row * to_stride + k] = from[row * from_stride + k];
}

/* One tile's outputs at the `time`-th of its `read_times`, or their gradient. */
INLINE float *outputs_at(const Network *net, int64_t time) {
    return net->y + time * TILE * net->layers[net->shape.layers].input.y_width;
}

/* From the `count` windows that start at `first` to their outputs in y. `state`, which is
 * (windows, layers, 2, units) with h before c, is moved on to the last time. */
static void tile_forward(const Network *net, int64_t first, int64_t count, const float *windows,
                         float *state) {
    Shape s = net->shape;
    const Layer *out = net->layers + s.layers;
    /* Whole blocks, filled up with zeros, give every window the very same instructions. */
    int64_t rows = round_up(count, BLOCK_ROWS), x_width = net->layers[0].input.x_width;
    int64_t state_size = 2 * s.layers * s.units, unread = s.lags - read_times(s);
    for (int64_t part = 0; s.stateful && part < 2 * s.layers; part++) {
        Record start = record(net, first, -1, part / 2);
        float *to = memset(part % 2 ? start.c : start.h, 0, rows * net->width * sizeof(float));
        copy_rows(to, net->width, state + first * state_size + part * s.units, state_size, count,
                  s.units);
    }
    for (int64_t t = 0; t < s.lags; t++) {
        float *x = record(net, first, t, 0).x;
        memset(x + count * x_width, 0, (rows - count) * x_width * sizeof(float));
        copy_rows(x, x_width, windows + (first * s.lags + t) * s.inputs, s.lags * s.inputs, count,
                  s.inputs);
        for (int64_t l = 0; l < s.layers; l++) {
            const Layer *layer = net->layers + l;
            Record now = record(net, first, t, l);
            Record before = t || s.stateful ? record(net, first, t - 1, l) : (Record){0};
            dense_forward(&layer->input, rows, now.x, layer->bias, now.gates);
            if (before.h) dense_forward(&layer->recurrent, rows, before.h, NULL, now.gates);
            cell_forward(now, before.c, rows, net->width);
        }
        if (t >= unread)
            dense_forward(&out->input, rows, record(net, first, t, s.layers - 1).h, out->bias,
                          outputs_at(net, t - unread));
    }
    for (int64_t part = 0; s.stateful && part < 2 * s.layers; part++) {
        Record end = record(net, first, s.lags - 1, part / 2);
        copy_rows(state + first * state_size + part * s.units, state_size, part % 2 ? end.c : end.h,
                  net->width, count, s.units);
    }
}

/* From the gradient in y to the tile's share of the layers' gradients, and to its dwindows. */
static void tile_backward(const Network *net, int64_t first, int64_t rows, float *dwindows) {
    Shape s = net->shape;
    const Layer *out = net->layers + s.layers;
    int64_t h_size = TILE * net->width, y_width = out->input.y_width;
    int64_t unread = s.lags - read_times(s);
    for (int64_t t = unread; t < s.lags; t++) {
        const float *dy = outputs_at(net, t - unread);
        for (int64_t row = 0; row < rows; row++)
            for (int64_t k = 0; k < y_width; k++) out->bias_gradient[k] += dy[row * y_width + k];
        dense_accumulate(&out->input, rows, record(net, first, t, s.layers - 1).h, dy);
        dense_backward(&out->input, rows, dy, NULL, net->dh + t * h_size);
    }

    /* Once a layer has used its dh at some time, the layer below's takes the place. */
    for (int64_t l = s.layers - 1; l >= 0; l--) {
        const Layer *layer = net->layers + l;
        memset(net->dc, 0, rows * net->width * sizeof(float));
        for (int64_t t = s.lags - 1; t >= 0; t--) {
            Record now = record(net, first, t, l);
            Record before = t || s.stateful ? record(net, first, t - 1, l) : (Record){0};
            float *dh = net->dh + t * h_size;
            cell_backward(now, before.c, rows, net->width, dh, net->dc, net->dgates,
                          layer->bias_gradient);
            dense_accumulate(&layer->input, rows, now.x, net->dgates);
            if (before.h) dense_accumulate(&layer->recurrent, rows, before.h, net->dgates);
            if (t) {
                const float *from_above = l + 1 < s.layers || s.stateful ? dh - h_size : NULL;
                dense_backward(&layer->recurrent, rows, net->dgates, from_above, dh - h_size);
            }
            if (l || dwindows)
                dense_backward(&layer->input, rows, net->dgates, NULL, l ? dh : net->dx);
            if (!l && dwindows)
                copy_rows(dwindows + (first * s.lags + t) * s.inputs, s.lags * s.inputs, net->dx,
                          layer->input.x_width, rows, s.inputs);
        }
    }
}

static void prepare_forward(const Network *net, const float *parameters) {
    for (const Layer *layer = net->layers; layer <= net->layers + net->shape.layers; layer++) {
        dense_prepare_forward(&layer->input, parameters);
        dense_prepare_forward(&layer->recurrent, parameters);
        int64_t count = layer->input.groups * layer->input.outputs;
        memset(layer->bias, 0, layer->input.y_width * sizeof(float));
        for (int64_t k = 0; k < layer->biases * count; k++)
            layer->bias[dense_lane(&layer->input, k % count)] += parameters[layer->bias_offset + k];
    }
}

static void prepare_backward(const Network *net, const float *parameters) {
    for (const Layer *layer = net->layers; layer <= net->layers + net->shape.layers; layer++) {
        dense_prepare_backward(&layer->input, parameters);
        dense_prepare_backward(&layer->recurrent, parameters);
        memset(layer->bias_gradient, 0, layer->input.y_width * sizeof(float));
    }
}

static void write_gradient(const Network *net, float *dparameters) {
    for (const Layer *layer = net->layers; layer <= net->layers + net->shape.layers; layer++) {
        dense_write_gradient(&layer->input, dparameters);
        dense_write_gradient(&layer->recurrent, dparameters);
        int64_t count = layer->input.groups * layer->input.outputs;
        for (int64_t k = 0; k < layer->biases * count; k++)
            dparameters[layer->bias_offset + k] =
                layer->bias_gradient[dense_lane(&layer->input, k % count)];
    }
}

INLINE int64_t tile_size(const Shape *s, int64_t first) {
    return s->windows - first < TILE ? s->windows - first : TILE;
}

/* Replace one row's outputs by the slopes of its head's loss, as in heads.py, times `share`. If
 * there are twice as many outputs as targets, the later ones are log variances. */
INLINE void to_slopes(float *y, int64_t outputs, const float *targets, int64_t count, float share) {
    for (int64_t k = 0; k < count; k++) {
        int known = !isnan(targets[k]);
        float error = known ? y[k] - targets[k] : 0;
        y[k] = error * (2 * share);
        if (outputs > count) {
            float learned = expf(fminf(y[count + k], LARGEST_LOG_VARIANCE));
            float variance = learned + LEAST_VARIANCE, deviation = sqrtf(variance);
            y[k] /= deviation;
            y[count + k] = known * share * learned / deviation * (1 - error * error / variance);
        }
    }
}

int64_t lstm_workspace(const Shape *s) {
    Layer layers[s->layers + 1];
    return lay_out(*s, layers, NULL).size;
}

/* windows: (windows, lags, inputs). outputs: (windows, read_times, outputs). */
void lstm_forward(const Shape *s, const float *parameters, const float *windows, float *state,
                  float *outputs, float *workspace) {
    Layer layers[s->layers + 1];
    Network net = lay_out(*s, layers, workspace);
    int64_t y_width = layers[s->layers].input.y_width, times = read_times(*s);
    unsigned mode = flush_subnormals();
    prepare_forward(&net, parameters);
    for (int64_t first = 0; first < s->windows; first += TILE) {
        int64_t rows = tile_size(s, first);
        tile_forward(&net, first, rows, windows, state);
        for (int64_t t = 0; t < times; t++)
            copy_rows(outputs + (first * times + t) * s->outputs, times * s->outputs,
                      outputs_at(&net, t), y_width, rows, s->outputs);
    }
    restore_mode(mode);
}

/* After a forward pass with KEEP_ALL: from the gradient of the outputs to those of the parameters
 * and, unless NULL, of the windows. None goes back into the state. */
void lstm_backward(const Shape *s, const float *parameters, const float *doutputs,
                   float *dparameters, float *dwindows, float *workspace) {
    Layer layers[s->layers + 1];
    Network net = lay_out(*s, layers, workspace);
    int64_t y_width = layers[s->layers].input.y_width, times = read_times(*s);
    unsigned mode = flush_subnormals();
    prepare_backward(&net, parameters);
    memset(net.y, 0, times * TILE * y_width * sizeof(float));
    for (int64_t first = 0; first < s->windows; first += TILE) {
        int64_t rows = tile_size(s, first);
        for (int64_t t = 0; t < times; t++)
            copy_rows(outputs_at(&net, t), y_width, doutputs + (first * times + t) * s->outputs,
                      times * s->outputs, rows, s->outputs);
        tile_backward(&net, first, rows, dwindows);
    }
    write_gradient(&net, dparameters);
    restore_mode(mode);
}

/* The gradient of the mean loss over the targets that are not NaN, with KEEP_TILE. They are
 * (windows, read_times, count). Each tile goes backward straight after going forward, while its
 * activations are in the cache. */
void lstm_gradient(const Shape *s, int64_t count, const float *parameters, const float *windows,
                   float *state, const float *targets, float *dparameters, float *workspace) {
    Layer layers[s->layers + 1];
    Network net = lay_out(*s, layers, workspace);
    int64_t y_width = layers[s->layers].input.y_width, times = read_times(*s), present = 0;
    unsigned mode = flush_subnormals();
    for (int64_t k = 0; k < s->windows * times * count; k++) present += !isnan(targets[k]);
    prepare_forward(&net, parameters);
    prepare_backward(&net, parameters);
    for (int64_t first = 0; first < s->windows; first += TILE) {
        int64_t rows = tile_size(s, first);
        tile_forward(&net, first, rows, windows, state);
        for (int64_t t = 0; t < times; t++)
            for (int64_t row = 0; row < rows; row++)
                to_slopes(outputs_at(&net, t) + row * y_width, s->outputs,
                          targets + ((first + row) * times + t) * count, count,
                          present ? 1.f / present : 0);
        tile_backward(&net, first, rows, NULL);
    }
    write_gradient(&net, dparameters);
    restore_mode(mode);
}
