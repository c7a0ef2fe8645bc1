#include "source/schedule/schedule.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "expr/instant.h"
#include "expr/zone.h"

enum { MINUTE, HOUR, DAY, MONTH, WEEKDAY, FIELD_COUNT };
enum { ALL_HOURS = (1 << 24) - 1 };
enum { LONGEST_GAP_DAYS = 9 * 366 }; /* from one 29 February to the next */

static const Option OPTIONS[] = {
    {"every", OPTION_DURATION, "TIME", NULL, "The time from one run's start to the next", 1000,
     INT64_C(366) * DAY_SECONDS * 1000},
    {"cron", OPTION_TEXT, "FIELDS", NULL, "Or: minute, hour, day, month and weekday"},
    {"timezone", OPTION_TEXT, "ZONE", NULL, "That of the cron fields (default: UTC)"},
    {0},
};

static const struct {
    int lowest, highest;
    const char *names; /* of three letters each */
} FIELDS[FIELD_COUNT] = {{0, 59, ""},
                         {0, 23, ""},
                         {1, 31, ""},
                         {1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
                         {0, 7, "sunmontuewedthufrisat"}};

typedef struct {
    uint64_t sets[FIELD_COUNT];
    bool is_starred[FIELD_COUNT];
    const Zone *zone; /* NULL for UTC */
} Cron;

static bool read_number(const char **at, int field, int *number) {
    for (size_t i = 0; FIELDS[field].names[i] != '\0'; i += 3) {
        if (strncasecmp(*at, FIELDS[field].names + i, 3) != 0)
            continue;
        *number = FIELDS[field].lowest + (int)i / 3;
        *at += 3;
        return true;
    }
    const char *start = *at;
    for (*number = 0; isdigit((unsigned char)**at) && *number < 100; ++*at)
        *number = *number * 10 + **at - '0';
    return *at > start;
}

static bool take(const char **at, char c) {
    bool is_there = **at == c;
    *at += is_there;
    return is_there;
}

static bool read_field(const char **at, int field, Cron *cron) {
    cron->is_starred[field] = **at == '*';
    do {
        int first = FIELDS[field].lowest, last = FIELDS[field].highest, step = 1;
        if (!take(at, '*')) {
            if (!read_number(at, field, &first))
                return false;
            last = **at == '/' ? last : first;
            if (take(at, '-') && !read_number(at, field, &last))
                return false;
        }
        last = field == WEEKDAY && last == 0 && first > 0 ? 7 : last;
        if ((take(at, '/') && !read_number(at, MINUTE, &step)) || step == 0 ||
            first < FIELDS[field].lowest || last > FIELDS[field].highest || first > last)
            return false;
        for (unsigned i = (unsigned)first; i <= (unsigned)last; i += (unsigned)step)
            cron->sets[field] |= UINT64_C(1) << i % (field == WEEKDAY ? 7 : 64);
    } while (take(at, ','));
    return **at == '\0' || isspace((unsigned char)**at);
}

static bool parse_cron(const Config *config, Cron *cron) {
    static const char *const short_forms[][2] = {{"@hourly", "0 * * * *"},
                                                 {"@daily", "0 0 * * *"},
                                                 {"@weekly", "0 0 * * 0"},
                                                 {"@monthly", "0 0 1 * *"},
                                                 {"@yearly", "0 0 1 1 *"}};
    const char *at = config_text(config, "cron"), *zone = config_text(config, "timezone");
    *cron = (Cron){.zone = zone[0] ? zone_find(slice_of(zone)) : NULL};
    for (size_t i = 0; i < COUNT_OF(short_forms); i++)
        at = text_equal(at, short_forms[i][0]) ? short_forms[i][1] : at;
    for (int field = 0; field < FIELD_COUNT; field++) {
        at += strspn(at, " \t");
        if (!read_field(&at, field, cron))
            return false;
    }
    return at[strspn(at, " \t")] == '\0';
}

static int offset_at(const Cron *cron, int64_t seconds) {
    return cron->zone ? zone_offset(cron->zone, seconds) : 0;
}

/* The first of a local time that comes twice. One that the clocks skip is read as if they had not.
 */
static int64_t from_local(const Cron *cron, int64_t local) {
    int before = offset_at(cron, local - DAY_SECONDS), after = offset_at(cron, local + DAY_SECONDS);
    return offset_at(cron, local - before) != before && offset_at(cron, local - after) == after
               ? local - after
               : local - before;
}

static bool has(const Cron *cron, int field, int number) {
    return cron->sets[field] >> number & 1;
}

/* If both days and weekdays are given, either will do. */
static bool hour_matches(const Cron *cron, const Civil *time) {
    bool day = has(cron, DAY, time->day), weekday = has(cron, WEEKDAY, time->day_of_week);
    return (cron->is_starred[DAY] || cron->is_starred[WEEKDAY] ? day && weekday : day || weekday) &&
           has(cron, MONTH, time->month) && has(cron, HOUR, time->second_of_day / HOUR_SECONDS);
}

/* One for every hour goes by true time, and any other by the local clock, so that it fires once on
 * a day when that changes. -1 if it never does. */
static int64_t next_second(const Cron *cron, int64_t after) {
    bool is_hourly = cron->sets[HOUR] == ALL_HOURS;
    int64_t start = (after + (is_hourly ? 0 : offset_at(cron, after))) / 60 * 60;
    for (int64_t at = start; at < start + (int64_t)LONGEST_GAP_DAYS * DAY_SECONDS; at += 60) {
        Civil time = civil_from_seconds(at + (is_hourly ? offset_at(cron, at) : 0));
        int minute = time.second_of_day / 60 % 60;
        if (!hour_matches(cron, &time))
            at += (int64_t)(59 - minute) * 60;
        else if (has(cron, MINUTE, minute) && (is_hourly ? at : from_local(cron, at)) > after)
            return is_hourly ? at : from_local(cron, at);
    }
    return -1;
}

int64_t schedule_next_ms(const Config *config, int64_t last_ms) {
    Cron cron;
    return parse_cron(config, &cron) ? next_second(&cron, last_ms / 1000) * 1000
                                     : last_ms + config_duration_ms(config, "every");
}

static void check(const Config *config, const char *path, Findings *findings) {
    Arena *arena = findings->arena;
    bool has_cron = config_text(config, "cron")[0] != '\0';
    const char *zone = config_text(config, "timezone");
    Cron cron;
    if (has_cron == (config_text(config, "every")[0] != '\0')) {
        findings_at(findings, has_cron ? "dsl.composition" : "dsl.missing-field", path,
                    "a Schedule takes either \"every\" or \"cron\"");
    } else if (has_cron && (!parse_cron(config, &cron) || next_second(&cron, DAY_SECONDS) < 0)) {
        findings_at(findings, "dsl.illegal-value", arena_printf(arena, "%s/cron", path),
                    "\"cron\" takes five fields that some time matches");
        findings_hint(findings,
                      "They are minute, hour, day, month and weekday, as in: 30 6 * * mon-fri");
    }
    if (zone[0] != '\0' && (!has_cron || zone_find(slice_of(zone)) == NULL))
        findings_at(findings, "dsl.illegal-value", arena_printf(arena, "%s/timezone", path),
                    "\"timezone\" goes with \"cron\", and takes a name such as Europe/Paris");
}

const Driver schedule_driver = {"Schedule", ROLE_SCHEDULE, .options = OPTIONS, .check = check};
