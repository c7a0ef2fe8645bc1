/* Parquet's encodings of a page's values: ours, and those of other writers. */
#include "base/hash.h"
#include "sink/iceberg/parquet_parts.h"

enum { MAX_FIXED_BYTES = 16 };

static uint64_t take_bits(PqRuns *runs) {
    size_t first = runs->value / 8, end = (runs->value + runs->width + 7) / 8;
    Uint128 bits = 0;
    if (end > runs->packed.size_bytes)
        runs->in.failed = true;
    else if (first + sizeof bits <= runs->packed.size_bytes)
        memcpy(&bits, runs->packed.data + first, sizeof bits); /* inlined */
    else
        memcpy(&bits, runs->packed.data + first, end - first);
    bits >>= runs->value % 8;
    runs->value += runs->width;
    return (uint64_t)(bits & (((Uint128)1 << runs->width) - 1));
}

/* A writer may leave out the padding of its last run. */
static void start_packed(PqRuns *runs, Scanner *in, uint64_t count) {
    uint64_t size_bytes = count / 8 * runs->width;
    runs->packed = scan_bytes(in, size_bytes < scanner_left(in) ? size_bytes : scanner_left(in));
    runs->left = count;
    runs->value = 0;
}

uint64_t pq_runs_next(PqRuns *runs) {
    while (runs->left == 0 && !runs->in.failed) {
        uint64_t header = scan_leb128(&runs->in);
        runs->repeats = header % 2 == 0;
        runs->left = header / 2;
        if (runs->repeats)
            runs->value = scan_le(&runs->in, (runs->width + 7) / 8);
        else
            start_packed(runs, &runs->in, runs->left * 8);
    }
    if (runs->in.failed)
        return 0;
    runs->left--;
    return runs->repeats ? runs->value : take_bits(runs);
}

static PqDeltas deltas_of(Scanner in) {
    PqDeltas deltas = {0};
    uint64_t per_block = scan_leb128(&in);
    deltas.miniblock_count = scan_leb128(&in);
    deltas.left = scan_leb128(&in);
    deltas.last = (uint64_t)scan_zigzag(&in);
    deltas.per_miniblock = deltas.miniblock_count ? per_block / deltas.miniblock_count : 0;
    in.failed |=
        deltas.per_miniblock == 0 || deltas.per_miniblock % 8 != 0 || per_block > INT32_MAX;
    deltas.in = in;
    return deltas;
}

static void start_miniblock(PqDeltas *deltas) {
    if (deltas->widths.size_bytes == 0) {
        deltas->lowest_delta = (uint64_t)scan_zigzag(&deltas->in);
        deltas->widths = scan_bytes(&deltas->in, deltas->miniblock_count);
    }
    deltas->in.failed = deltas->in.failed || (uint8_t)deltas->widths.data[0] > 64;
    if (deltas->in.failed)
        return;
    deltas->miniblock.width = (uint8_t)*deltas->widths.data++;
    deltas->widths.size_bytes--;
    start_packed(&deltas->miniblock, &deltas->in, deltas->per_miniblock);
}

static uint64_t deltas_next(PqDeltas *deltas) {
    deltas->in.failed |= deltas->left-- == 0;
    if (deltas->has_begun && !deltas->in.failed && deltas->miniblock.left == 0)
        start_miniblock(deltas);
    if (deltas->has_begun && !deltas->in.failed)
        deltas->last += deltas->lowest_delta + pq_runs_next(&deltas->miniblock);
    deltas->in.failed |= deltas->miniblock.in.failed;
    deltas->has_begun = true;
    return deltas->last;
}

static Scanner after_deltas(PqDeltas deltas) {
    for (uint64_t done = 1; done < deltas.left && !deltas.in.failed; done += deltas.per_miniblock)
        start_miniblock(&deltas);
    return deltas.in;
}

bool pq_decoder_start(PqDecoder *decoder, int64_t encoding, Slice values) {
    Scanner *in = &decoder->in;
    PqType type = decoder->form.type;
    *in = scanner_of(values);
    decoder->runs = (PqRuns){.width = 1};
    decoder->deltas = decoder->prefixes = (PqDeltas){0};
    decoder->previous.size_bytes = decoder->next = 0;
    decoder->encoding = encoding == PQ_PLAIN_DICTIONARY ? PQ_DICTIONARY : (PqEncoding)encoding;
    switch (encoding == PQ_PLAIN_DICTIONARY ? PQ_DICTIONARY : encoding) {
    case PQ_PLAIN:
        if (type == PQ_BOOLEAN)
            start_packed(&decoder->runs, in, values.size_bytes * 8);
        return true;
    case PQ_RLE:
        decoder->runs.in = scanner_of(scan_bytes(in, scan_le(in, sizeof(uint32_t))));
        return type == PQ_BOOLEAN;
    case PQ_DICTIONARY:
        decoder->runs.width = values.size_bytes > 0 ? scan_u8(in) : 0;
        decoder->runs.in = *in;
        return decoder->runs.width <= 32;
    case PQ_DELTA:
        decoder->deltas = deltas_of(*in);
        return type == PQ_INT32 || type == PQ_INT64;
    case PQ_DELTA_BYTES:
    case PQ_DELTA_LENGTHS:
        if (encoding == PQ_DELTA_BYTES)
            *in = after_deltas(decoder->prefixes = deltas_of(*in));
        *in = after_deltas(decoder->deltas = deltas_of(*in));
        return type >= PQ_BYTE_ARRAY;
    default:
        return encoding == PQ_SPLIT && type != PQ_BOOLEAN && type != PQ_BYTE_ARRAY &&
               decoder->form.width_bytes <= MAX_FIXED_BYTES;
    }
}

/* A value's first bytes are together, then the second ones, and so on. */
static Slice join_streams(PqDecoder *decoder, Arena *arena) {
    size_t width = decoder->form.width_bytes, count = scanner_left(&decoder->in) / width;
    char *bytes = arena_zeroed(arena, width);
    decoder->in.failed |= decoder->next >= count;
    for (size_t i = 0; i < width && !decoder->in.failed; i++)
        bytes[i] = decoder->in.at[i * count + decoder->next];
    decoder->next++;
    return (Slice){bytes, width};
}

static Slice next_bytes(PqDecoder *decoder, Arena *arena) {
    Scanner *in = &decoder->in;
    size_t width = decoder->form.width_bytes;
    if (decoder->encoding == PQ_PLAIN)
        return scan_bytes(in, width ? width : scan_le(in, sizeof(uint32_t)));
    if (decoder->encoding == PQ_SPLIT)
        return join_streams(decoder, arena);
    Slice rest = scan_bytes(in, (uint32_t)deltas_next(&decoder->deltas));
    if (decoder->encoding == PQ_DELTA_LENGTHS)
        return rest;
    Buffer *previous = &decoder->previous;
    uint32_t shared = (uint32_t)deltas_next(&decoder->prefixes);
    in->failed |= shared > previous->size_bytes;
    previous->size_bytes = in->failed ? 0 : shared;
    buffer_add_slice(previous, rest);
    return (Slice){arena_text(arena, buffer_slice(previous)), previous->size_bytes};
}

static PqCell cell_of_bits(const PqDecoder *decoder, uint64_t bits) {
    PqCell cell = {.integer = decoder->form.type == PQ_INT32 ? (int32_t)bits : (int64_t)bits};
    if (decoder->form.type == PQ_FLOAT) {
        float single;
        memcpy(&single, &bits, sizeof single);
        cell.real = single;
    }
    return decoder->field->kind == TYPE_DECIMAL ? (PqCell){.scaled = cell.integer} : cell;
}

static PqCell cell_of_bytes(PqDecoder *decoder, Slice bytes) {
    TypeKind kind = decoder->field->kind;
    if (decoder->form.type < PQ_BYTE_ARRAY) {
        Scanner in = scanner_of(bytes);
        return cell_of_bits(decoder, bytes.size_bytes == 8 ? scan_le(&in, 8) : scan_le(&in, 4));
    }
    decoder->in.failed |= (kind == TYPE_DECIMAL && bytes.size_bytes > MAX_FIXED_BYTES) ||
                          (kind == TYPE_UUID && bytes.size_bytes != MAX_FIXED_BYTES);
    if (kind != TYPE_DECIMAL)
        return (PqCell){.bytes = bytes};
    Uint128 bits = bytes.size_bytes > 0 && bytes.data[0] & 0x80 ? ~(Uint128)0 : 0;
    for (size_t i = 0; i < bytes.size_bytes; i++)
        bits = bits << 8 | (uint8_t)bytes.data[i];
    return (PqCell){.scaled = (Int128)bits};
}

static PqCell next_cell(PqDecoder *decoder, Arena *arena) {
    if (decoder->encoding == PQ_DICTIONARY) {
        uint64_t entry = pq_runs_next(&decoder->runs);
        decoder->in.failed |= entry >= decoder->entry_count;
        return decoder->in.failed ? (PqCell){0} : decoder->dictionary[entry];
    }
    if (decoder->form.type == PQ_BOOLEAN)
        return (PqCell){.integer = pq_runs_next(&decoder->runs) != 0};
    if (decoder->encoding == PQ_DELTA)
        return cell_of_bits(decoder, deltas_next(&decoder->deltas));
    return cell_of_bytes(decoder, next_bytes(decoder, arena));
}

bool pq_decode(PqDecoder *decoder, Arena *arena, PqVector *vector, size_t count) {
    bool has_any = false;
    for (size_t row = 0; row < count; row++) {
        has_any |= vector->present[row];
        if (vector->present[row])
            vector->cells[row] = next_cell(decoder, arena);
    }
    return !has_any || !(decoder->in.failed || decoder->runs.in.failed ||
                         decoder->deltas.in.failed || decoder->prefixes.in.failed);
}
