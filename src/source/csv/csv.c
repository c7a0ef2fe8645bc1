#include "source/csv/parts.h"

static const Option OPTIONS[] = {
    CSV_PATH_OPTION,
    CSV_FORMAT_OPTIONS,
    {0},
};

void csv_check(const Config *config, const char *path, Findings *findings) {
    CsvSettings settings;
    csv_settings_read(config, path, &settings, findings);
}

static bool survey(CsvSource *source, const char *path, Error *err) {
    if (!csv_files_find(source, path, err))
        return false;
    for (size_t i = 0; i < source->file_count; i++)
        if (!csv_layout_detect(source, &source->files[i], err))
            return false;
    if (!csv_columns_gather(source, err))
        return false;
    for (size_t i = 0; i < source->file_count; i++)
        if (!csv_tally_file(source, &source->files[i], err))
            return false;
    return csv_guess(source, err);
}

const Table *csv_describe(const ReaderSetup *setup, const CsvDestination *destination, void **state,
                          Error *err) {
    const char *path = arena_strdup(setup->arena, config_text(&setup->node->config, "path"));
    Findings problems = {.arena = setup->arena};
    CsvSource *source = *state = ARENA_NEW(setup->arena, CsvSource, 1);
    *source = (CsvSource){setup->arena, setup->stop, setup->warnings, .destination = destination,
                          .table = {.id = "", .name = path, .label = path}};
    csv_settings_read(&setup->node->config, "", &source->settings, &problems);
    return findings_pass(&problems, err) && survey(source, path, err) ? &source->table : NULL;
}

static const Table *describe(const ReaderSetup *setup, void **state, Error *err) {
    return csv_describe(setup, NULL, state, err);
}

const ReaderDriver reader_csv = {
    .base = {"CsvSource", ROLE_READER, .options = OPTIONS, .check = csv_check},
    .describe = describe,
    .read = csv_read,
    .place = csv_place,
};
