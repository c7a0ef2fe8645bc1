/* A pipeline's "settings", and how they have it read its sources. */
#include <ctype.h>

#include "base/json.h"
#include "base/text.h"
#include "data/calendar.h"
#include "lang/workspace/pipeline.h"
#include "source/schedule/schedule.h"

static const Tree *setting(const Assembly *assembly, const char *key) {
    return tree_get(tree_get(assembly->tree, "settings"), key);
}

static bool reads_as(const Assembly *assembly, const char *read_mode) {
    return text_equal(tree_text(setting(assembly, "read_mode")), read_mode);
}

static bool has_mode(const Connection *connection, const char *mode) {
    return text_equal(tree_field(connection->tree, "mode"), mode);
}

static bool has_tail(const Assembly *assembly, const Connection *connection) {
    return has_mode(connection, "stream") ||
           (has_mode(connection, "cdc") && !reads_as(assembly, "snapshot_only"));
}

/* A Schedule's config, which the caller owns. */
static json_t *schedule_of(const char *text) {
    bool is_interval = isdigit((unsigned char)text[0]) && strpbrk(text, " \t") == NULL;
    return json_pack("{ss}", is_interval ? "every" : "cron", text);
}

static void check_schedule(Loader *loader, const Tree *schedule) {
    Findings found = {&loader->arena};
    Config config = {schedule_driver.options, loader_keep(loader, schedule_of(schedule->text))};
    config_check(&config, "", &found);
    if (found.count == 0)
        schedule_driver.check(&config, "", &found);
    if (found.count == 0)
        return;
    loader_error(loader, schedule, "dsl.illegal-value",
                 "\"schedule\" takes five cron fields that some time matches, or an interval");
    findings_hint(&loader->findings, "The fields are minute, hour, day, month and weekday, as in "
                                     "\"30 6 * * mon-fri\". An interval is from 1s to 366d.");
}

/* As plan/workspace.h has it, or -1 for the latest. */
static bool parse_start(const char *text, int64_t *start) {
    *start = text_equal(text, "earliest") ? 0 : -1;
    if (*start == 0 || text[0] == '\0' || text_equal(text, "latest"))
        return true;
    if (!isdigit((unsigned char)text[0]) || !calendar_parse_iso(slice_of(text), start) ||
        *start > INT64_MAX - CALENDAR_UNIX_US)
        return false;
    *start = *start > -CALENDAR_UNIX_US ? *start + CALENDAR_UNIX_US : 1;
    return true;
}

/* False if its mode is not known. */
static bool check_supply(Assembly *assembly, const Supply *supply) {
    Loader *loader = assembly->loader;
    const Connection *connection = supply->connection;
    const Connector *connector = connection->connector;
    const Tree *mode = tree_get(connection->tree, "mode"), *how = setting(assembly, "read_mode");
    if (mode == NULL) {
        loader_error(loader, supply->named, "dsl.mode-required-for-read",
                     "the source %s has no \"mode\", so it cannot be read", supply->id);
        findings_hint(&loader->findings, "Give it mode: cdc to follow its changes, or snapshot.");
    } else if (connector != NULL && connector->address != NULL && connector->reader == NULL) {
        loader_refuse(loader, supply->named, "dsl.unsupported-connector",
                      "%s can be written to here, but not read", connector->name);
        findings_hint(&loader->findings, "Read from %s.", connector_list(&loader->arena, true));
    } else if (has_mode(connection, "stream") && reads_as(assembly, "snapshot_only")) {
        loader_error(loader, how, "dsl.mode-mismatch", "%s is a stream, which has no snapshot",
                     supply->id);
    } else if (connector != NULL && connector->is_one_table && has_mode(connection, "cdc") &&
               reads_as(assembly, "cdc_only")) {
        loader_refuse(loader, how, "dsl.mode-mismatch",
                      "the files of %s have no log, so they can only be read whole", supply->id);
        findings_hint(&loader->findings, "Give it mode: snapshot, or leave \"read_mode\" out.");
    }
    return form_is_choice(SOURCE_MODES, tree_text(mode));
}

static void advise_of_legacy(Assembly *assembly, const char *key, const char *instead) {
    if (setting(assembly, key) == NULL)
        return;
    loader_advise(assembly->loader, setting(assembly, key), "dsl.setting-has-no-effect",
                  "settings.%s has no effect", key);
    findings_hint(&assembly->loader->findings, "Set %s on a step, a view or a sync.", instead);
}

void assembly_check_reading(Assembly *assembly) {
    Loader *loader = assembly->loader;
    const Tree *start = setting(assembly, "start_from"), *schedule = setting(assembly, "schedule");
    const Tree *how = setting(assembly, "read_mode");
    bool is_known = assembly->supply_count > 0 && !(how && how->is_unresolved), is_tailed = false;
    int64_t instant;
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Supply *supply = &assembly->supplies[i];
        is_known &= supply->connection != NULL && check_supply(assembly, supply);
        is_tailed |= supply->connection != NULL && has_tail(assembly, supply->connection);
    }
    if (start != NULL && is_known && !is_tailed) {
        loader_error(loader, start, "dsl.mode-mismatch",
                     "this pipeline follows no changes, so \"start_from\" has nothing to place");
    } else if (start != NULL && !parse_start(tree_text(start), &instant)) {
        loader_refuse(loader, start, "capture.start-from-unparsable",
                      "\"start_from\" takes earliest, latest or an instant");
        findings_hint(&loader->findings, "Write one as 2026-01-31T08:00:00Z.");
    }
    if (schedule != NULL && is_known && is_tailed) {
        loader_error(loader, schedule, "dsl.mode-mismatch",
                     "this pipeline follows changes and never ends, so it takes no \"schedule\"");
        findings_hint(&loader->findings, "Leave it out, or write read_mode: snapshot_only.");
    } else if (tree_is_scalar(schedule)) {
        check_schedule(loader, schedule);
    }
    advise_of_legacy(assembly, "parallelism", "execution.parallelism");
    advise_of_legacy(assembly, "batch_size", "execution.batch.max_records");
}

static void take_setting(Loader *loader, const Tree *map, const char *key, json_t *settings) {
    const Tree *given = tree_get(map, key);
    if (!tree_is_scalar(given) || given->is_unresolved)
        return;
    json_t *one = loader_keep(
        loader, json_pack("{so}", key, tree_option(given, option_find(plan_options, key))));
    /* The form has checked the policy. */
    if (!text_equal(key, "error_policy"))
        loader_check_config(loader, &(Driver){.options = plan_options}, one, map, NULL);
    json_object_update_missing(settings, one);
}

json_t *assembly_settings(Assembly *assembly) {
    static const char *const OWN[] = {"error_policy", "copy_workers", "copy_rate", "slot_limit",
                                      "volume_size"};
    json_t *settings = json_object();
    for (size_t i = 0; i < COUNT_OF(OWN); i++)
        take_setting(assembly->loader, tree_get(assembly->tree, "settings"), OWN[i], settings);
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Connection *connection = assembly->supplies[i].connection;
        take_setting(assembly->loader, connection ? connection->config : NULL, "slot_limit",
                     settings);
        take_setting(assembly->loader, connection ? connection->config : NULL, "volume_size",
                     settings);
    }
    return settings;
}

static json_t *use_of(const Assembly *assembly, const Supply *supply) {
    const Connection *connection = supply->connection;
    const Tree *schedule = setting(assembly, "schedule");
    bool is_tailed = has_tail(assembly, connection);
    json_t *use = json_pack("{ss ss* so*}", "name", supply->id, "schema",
                            connection->schema[0] ? connection->schema : NULL, "tables",
                            json_deep_copy(connection->selectors));
    int64_t start;
    if (!is_tailed || connection->connector->is_one_table) {
        json_object_set_new(use, "has_no_tail", json_true());
        if (is_tailed || schedule != NULL)
            json_object_set_new(use, "schedule",
                                schedule_of(is_tailed ? "60s" : tree_text(schedule)));
    } else if (reads_as(assembly, "cdc_only")) {
        json_object_set_new(use, "skips_copy", json_true());
        if (parse_start(tree_text(setting(assembly, "start_from")), &start) && start >= 0)
            json_object_set_new(use, "start_from", json_integer(start));
    }
    return use;
}

static bool takes_from(const Part *part, const Supply *supply) {
    for (size_t i = 0; i < part->input_count; i++)
        if (part->inputs[i].supply == supply)
            return true;
    return false;
}

void assembly_add_sources(Assembly *assembly) {
    for (size_t i = 0; i < assembly->supply_count; i++) {
        const Supply *supply = &assembly->supplies[i];
        const Connection *connection = supply->connection;
        bool is_used = takes_from(&assembly->view, supply) || takes_from(&assembly->serve, supply);
        for (size_t j = 0; j < assembly->step_count; j++)
            is_used |= takes_from(&assembly->steps[j], supply);
        if (!is_used || !connection || !connection->connector || !connection->connector->reader)
            continue;
        assembly_add_node(assembly, arena_printf(&assembly->loader->arena, "source.%s", supply->id),
                          connection->connector->reader, connection,
                          json_deep_copy(connection->reader_config), use_of(assembly, supply),
                          tree_get(connection->tree, "execution"),
                          (NodePlace){supply->named, connection->tree, connection->config});
    }
}
