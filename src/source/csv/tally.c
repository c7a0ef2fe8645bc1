/* The look at every value that comes before a type is chosen. */
#include <inttypes.h>

#include "source/csv/parts.h"

Family csv_family_of_kind(TypeKind kind) {
    if (kind == TYPE_BOOL)
        return FAMILY_BOOLEAN;
    if (kind <= TYPE_FLOAT64 || kind == TYPE_DECIMAL)
        return FAMILY_NUMBER;
    return kind == TYPE_DATE || kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ ? FAMILY_MOMENT
                                                                                   : FAMILY_NONE;
}

static int reading_count(Family family) {
    return family == FAMILY_MOMENT ? READ_COUNT : family == FAMILY_NUMBER ? 2 : 1;
}

static inline bool examine(Family family, int reading, Slice text, bool weighs_doubles,
                           unsigned *traits) {
    CsvNumber number;
    CsvMoment moment;
    bool value;
    *traits = 0;
    if (family == FAMILY_NUMBER && csv_number_scan(text, reading, &number))
        *traits = number.traits |
                  (weighs_doubles && !csv_number_suits_double(&number) ? TRAIT_NO_DOUBLE : 0);
    else if (family == FAMILY_MOMENT && csv_moment_scan(text, reading, &moment))
        *traits = moment.traits;
    else
        return family == FAMILY_BOOLEAN && csv_boolean_scan(text, &value);
    return true;
}

Family csv_family_of_text(Slice text) {
    unsigned traits;
    for (Family family = FAMILY_NUMBER; family <= FAMILY_BOOLEAN; family++)
        for (int reading = 0; reading < reading_count(family); reading++)
            if (examine(family, reading, text, false, &traits) && !(traits & TRAIT_WORD))
                return family;
    return FAMILY_NONE;
}

/* -1 if the settings do not say. */
static int given_reading(const CsvSource *source, Family family) {
    return family == FAMILY_NUMBER   ? source->settings.decimal
           : family == FAMILY_MOMENT ? source->settings.date_order
                                     : -1;
}

static void set_family(const CsvSource *source, Tally *tally, Family family) {
    int given = given_reading(source, family);
    tally->family = family;
    tally->readings = given >= 0 ? 1U << given : (1U << reading_count(family)) - 1;
}

static void note(const CsvSource *source, Example *example, uint64_t line, Slice text) {
    if (example->text == NULL)
        *example = (Example){line, csv_excerpt(source->arena, text)};
}

/* Keeps the readings that suit this value too. False if none does. */
static bool narrow(const CsvSource *source, Tally *tally, uint64_t line, Slice text) {
    bool weighs_doubles = tally->is_guessed && csv_prefers_doubles(source);
    unsigned fitting = 0, traits, fragile = 0;
    for (unsigned left = tally->readings; left != 0; left &= left - 1) {
        int reading = __builtin_ctz(left);
        if (!examine(tally->family, reading, text, weighs_doubles, &traits) ||
            (traits & TRAIT_UNLIKELY && given_reading(source, tally->family) < 0))
            continue;
        if (traits & TRAIT_FRAGILE && tally->is_guessed) {
            fragile = TRAIT_FRAGILE;
        } else if (traits & TRAIT_DEPENDS) {
            fitting |= 1U << reading;
            tally->traits_by_reading[reading] |= traits;
            tally->grouped_count += (traits & TRAIT_GROUPED) != 0;
            tally->address_count += (traits & TRAIT_ADDRESS) != 0;
        } else {
            tally->traits |= traits;
            if (traits & TRAIT_NOT_YMD)
                tally->readings &= ~(1U << READ_YMD);
            tally->word_count += (traits & TRAIT_WORD) != 0;
            return true;
        }
    }
    if (fitting == 0) {
        tally->traits |= fragile;
        return false;
    }
    tally->readings = fitting;
    note(source, &tally->doubt, line, text);
    return true;
}

static void count_value(const CsvSource *source, Tally *tally, uint64_t line, Slice text) {
    enum { PATIENCE = 16 };
    CsvNumber word;
    if (tally->family == FAMILY_NONE)
        set_family(source, tally,
                   csv_number_scan(text, READ_POINT, &word) ? FAMILY_NUMBER
                                                            : csv_family_of_text(text));
    if (narrow(source, tally, line, text)) {
        tally->fit_count++;
        /* The type is known, so only the reading was in question. */
        tally->is_closed = !tally->is_guessed && (tally->readings & (tally->readings - 1)) == 0;
        return;
    }
    note(source, &tally->miss, line, text);
    tally->miss_count++;
    tally->is_closed = tally->is_guessed && tally->miss_count > PATIENCE + tally->fit_count;
}

static size_t open_tallies(const CsvSource *source, CsvFile *file) {
    size_t open_count = 0;
    for (CsvSlot *slot = file->slots; slot < file->slots + file->slot_count; slot++) {
        Tally *tally = &slot->tally;
        Family family = csv_family_of_kind(source->table.columns[slot->column].kind);
        tally->is_guessed = source->choices[slot->column] == CHOICE_GUESSED;
        set_family(source, tally, family);
        tally->is_closed = !tally->is_guessed && __builtin_popcount(tally->readings) == 1;
        open_count += !tally->is_closed;
    }
    return open_count;
}

static bool starts_with_total(const CsvRecord *record) {
    static const char *const words[] = {"total", "totals", "grand total", "sum"};
    Slice text = record->fields[0].text;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text.size_bytes == strlen(words[i]) &&
            strncasecmp(text.data, words[i], text.size_bytes) == 0)
            return true;
    return false;
}

bool csv_tally_file(const CsvSource *source, CsvFile *file, Error *err) {
    CsvRecords records;
    const CsvRecord *record = &records.record;
    size_t open_count = open_tallies(source, file);
    uint64_t total_line = 0;
    bool going = csv_file_open(source, file, &records, err);
    while (going && open_count > 0 && (going = csv_file_next_row(file, &records, err)) &&
           record->line != 0) {
        total_line = starts_with_total(record) ? record->line : 0;
        for (size_t i = 0; record->fault == NULL && i < file->slot_count; i++) {
            Tally *tally = &file->slots[i].tally;
            if (tally->is_closed)
                continue;
            Slice text = csv_trim(record->fields[i].text);
            if (text.size_bytes > 0)
                count_value(source, tally, record->line, text);
            open_count -= tally->is_closed;
        }
    }
    if (total_line != 0 && record->line == 0)
        csv_warn(source,
                 arena_printf(source->arena,
                              "%s:%" PRIu64 " looks like a row of totals, and is read as any other",
                              file->path, total_line),
                 "Remove it, or the table's own sums will count everything twice.");
    csv_records_close(&records);
    return going;
}
