#include <inttypes.h>

#include "source/csv/parts.h"

/* The tallies of one column, over all the files. */
typedef struct {
    Family family;
    bool is_text;
    unsigned traits;
    uint64_t fit_count, miss_count;
    const CsvFile *missing_file;
    Example miss;
} Verdict;

static bool is_single(unsigned readings) {
    return __builtin_popcount(readings) == 1;
}

static void add_tally(Verdict *verdict, const CsvFile *file, const Tally *tally) {
    if (tally->fit_count > tally->word_count || !tally->is_guessed) {
        verdict->is_text |= verdict->family != FAMILY_NONE && verdict->family != tally->family;
        verdict->family = tally->family;
    }
    verdict->is_text |= tally->is_guessed && tally->miss_count > 0;
    /* Among many numbers with points between their thousands, a few look like IP addresses. */
    if (tally->is_guessed && tally->address_count > 0 &&
        2 * tally->address_count >= tally->grouped_count) {
        verdict->is_text = true;
        verdict->traits |= TRAIT_FRAGILE;
    }
    verdict->traits |= tally->traits;
    verdict->fit_count += tally->fit_count - tally->word_count;
    verdict->miss_count += tally->miss_count;
    if (verdict->missing_file == NULL && tally->miss_count > 0) {
        verdict->missing_file = file;
        verdict->miss = tally->miss;
    }
}

/* The readings that the file's values leave no doubt about. */
static unsigned proven_in(const CsvFile *file, const Verdict *verdicts, Family family) {
    unsigned proven = 0;
    for (const CsvSlot *slot = file->slots; slot < file->slots + file->slot_count; slot++)
        if (!verdicts[slot->column].is_text && slot->tally.family == family &&
            slot->tally.doubt.text != NULL && is_single(slot->tally.readings))
            proven |= slot->tally.readings;
    return proven;
}

static unsigned proven_in_like_files(const CsvSource *source, const CsvFile *file,
                                     const Verdict *verdicts, Family family) {
    unsigned proven = 0;
    for (const CsvFile *other = source->files; other < source->files + source->file_count; other++)
        proven |= other->delimiter == file->delimiter ? proven_in(other, verdicts, family) : 0;
    return proven;
}

/* Where other numbers have points and commas separate the fields, "1,2" is a list. */
static bool is_list(const CsvFile *file, const Tally *tally, const Verdict *verdicts) {
    return tally->is_guessed && tally->family == FAMILY_NUMBER && file->delimiter == ',' &&
           tally->readings == 1U << READ_COMMA && tally->doubt.text != NULL &&
           proven_in(file, verdicts, FAMILY_NUMBER) & 1U << READ_POINT;
}

static bool refuse_to_guess(const CsvFile *file, const CsvSlot *slot, Error *err) {
    const Tally *tally = &slot->tally;
    bool is_number = tally->family == FAMILY_NUMBER;
    error_set(err, ERR_CONFIG, "%s:%" PRIu64 ": column %td (%s): %s is ambiguous: %s", file->path,
              tally->doubt.line, slot - file->slots + 1, slot->name, tally->doubt.text,
              is_number ? "no value shows whether that mark is for decimals or for thousands"
                        : "no value shows the order of day, month and year");
    return error_hint(err, "Set %s, or make the column a string in \"types\" (--types).",
                      is_number ? "\"decimal\" (--decimal) to point or comma"
                                : "\"date_order\" (--date-order) to dmy, mdy or ymd");
}

static bool choose_reading(const CsvSource *source, const CsvFile *file, CsvSlot *slot,
                           const Verdict *verdicts, Error *err) {
    const Tally *tally = &slot->tally;
    unsigned readings = tally->readings;
    if (tally->doubt.text != NULL && !is_single(readings)) {
        unsigned proven = proven_in(file, verdicts, tally->family);
        /* Those who write 1.234 for a whole number separate their fields otherwise. */
        if (proven == 0 && tally->family == FAMILY_NUMBER && file->delimiter == ',' &&
            !(tally->traits_by_reading[READ_POINT] & TRAIT_GROUPED))
            proven = 1U << READ_POINT;
        if (proven == 0)
            proven = proven_in_like_files(source, file, verdicts, tally->family);
        readings &= proven;
        if (!is_single(readings))
            return refuse_to_guess(file, slot, err);
    }
    slot->reading = __builtin_ctz(readings);
    return true;
}

static TypeKind kind_of(const CsvSource *source, const Verdict *verdict) {
    unsigned traits = verdict->traits;
    if (verdict->is_text)
        return TYPE_TEXT;
    if (verdict->family == FAMILY_BOOLEAN)
        return TYPE_BOOL;
    if (verdict->family == FAMILY_MOMENT)
        return traits & TRAIT_ZONE   ? TYPE_TIMESTAMPTZ
               : traits & TRAIT_TIME ? TYPE_TIMESTAMP
                                     : TYPE_DATE;
    if (!(traits & TRAIT_FRACTION))
        return TYPE_INT64;
    return csv_prefers_doubles(source) && !(traits & TRAIT_NO_DOUBLE) ? TYPE_FLOAT64 : TYPE_DECIMAL;
}

/* A column of codes is meant to be text, but one with a few odd values is not. */
static void explain_text(const CsvSource *source, const Column *column, const Verdict *verdict) {
    if (verdict->miss_count == 0 || verdict->miss_count > verdict->fit_count ||
        verdict->traits & TRAIT_FRAGILE)
        return;
    csv_warn(source,
             arena_printf(source->arena,
                          "%s:%" PRIu64 ": \"%s\" is unlike the other values of \"%s\", so that "
                          "column is kept as text",
                          verdict->missing_file->path, verdict->miss.line, verdict->miss.text,
                          column->name),
             "To have such rows refused instead, give the column a type in \"types\" (--types).");
}

static Verdict *weigh_columns(const CsvSource *source) {
    const CsvFile *end = source->files + source->file_count;
    Verdict *verdicts = ARENA_NEW(source->arena, Verdict, source->table.column_count);
    for (const CsvFile *file = source->files; file < end; file++)
        for (const CsvSlot *slot = file->slots; slot < file->slots + file->slot_count; slot++)
            add_tally(&verdicts[slot->column], file, &slot->tally);
    for (Verdict *verdict = verdicts; verdict < verdicts + source->table.column_count; verdict++)
        verdict->is_text |= verdict->family == FAMILY_NONE ||
                            (verdict->family != FAMILY_NUMBER && verdict->traits & TRAIT_WORD);
    for (const CsvFile *file = source->files; file < end; file++)
        for (const CsvSlot *slot = file->slots; slot < file->slots + file->slot_count; slot++)
            verdicts[slot->column].is_text |= is_list(file, &slot->tally, verdicts);
    return verdicts;
}

static bool choose_readings(const CsvSource *source, const CsvFile *file, Verdict *verdicts,
                            Error *err) {
    for (CsvSlot *slot = file->slots; slot < file->slots + file->slot_count; slot++) {
        if (verdicts[slot->column].is_text)
            continue;
        if (!choose_reading(source, file, slot, verdicts, err))
            return false;
        verdicts[slot->column].traits |= slot->tally.traits_by_reading[slot->reading];
    }
    return true;
}

bool csv_guess(CsvSource *source, Error *err) {
    Table *table = &source->table;
    Verdict *verdicts = weigh_columns(source);
    for (size_t i = 0; i < source->file_count; i++)
        if (!choose_readings(source, &source->files[i], verdicts, err))
            return false;
    for (size_t i = 0; i < table->column_count; i++) {
        if (source->choices[i] != CHOICE_GUESSED)
            continue;
        table->columns[i].kind = kind_of(source, &verdicts[i]);
        explain_text(source, &table->columns[i], &verdicts[i]);
    }
    return true;
}
