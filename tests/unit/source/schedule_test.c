#include "source/schedule/schedule.h"

#include "data/calendar.h"
#include "unit.h"

static int64_t unix_ms(const char *text) {
    int64_t time = 0;
    assert_true(calendar_parse_iso(slice_of(text), &time));
    return (time + CALENDAR_UNIX_US) / 1000;
}

/* In 2026 the clocks in Paris skip 02:00 to 03:00 on 29 March, and repeat that on 25 October. */
TEST(cron_gives_the_next_time) {
    static const struct {
        const char *cron, *zone, *last, *next;
    } cases[] = {
        {"* * * * *", "UTC", "2026-01-01T00:00:00Z", "2026-01-01T00:01:00Z"},
        {"*/20 * * * *", "UTC", "2026-01-01T23:40:01Z", "2026-01-02T00:00:00Z"},
        {"5,10-30/10 3 * * *", "UTC", "2026-01-01T03:10:00Z", "2026-01-01T03:20:00Z"},
        {"30 6 * * MON-fri", "UTC", "2026-01-02T06:30:00Z", "2026-01-05T06:30:00Z"},
        {"0 0 * * 7", "UTC", "2026-01-01T00:00:00Z", "2026-01-04T00:00:00Z"},
        {"0 0 * * sat-sun", "UTC", "2026-01-03T00:00:00Z", "2026-01-04T00:00:00Z"},
        {"0 0 13 * fri", "UTC", "2026-01-09T00:00:00Z", "2026-01-13T00:00:00Z"},
        {"0 0 29 feb *", "UTC", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00Z"},
        {"@monthly", "Asia/Kathmandu", "2026-01-01T00:00:00Z", "2026-02-01T00:00:00+05:45"},
        {"0 * * * *", "Asia/Kathmandu", "2026-01-01T00:00:00Z", "2026-01-01T00:15:00Z"},
        {"30 2 * * *", "Europe/Paris", "2026-03-28T02:30:00+01:00", "2026-03-29T03:30:00+02:00"},
        {"30 2 * * *", "Europe/Paris", "2026-10-24T02:30:00+02:00", "2026-10-25T02:30:00+02:00"},
        {"30 2 * * *", "Europe/Paris", "2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"},
        {"30 * * * *", "Europe/Paris", "2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *values = json_pack("{ss ss}", "cron", cases[i].cron, "timezone", cases[i].zone);
        int64_t next =
            schedule_next_ms(&(Config){schedule_driver.options, values}, unix_ms(cases[i].last));
        json_decref(values);
        if (next != unix_ms(cases[i].next))
            fail_msg("\"%s\" after %s", cases[i].cron, cases[i].last);
    }
}

RUN_TESTS(cmocka_unit_test(cron_gives_the_next_time))
