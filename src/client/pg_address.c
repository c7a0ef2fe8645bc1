#include "client/pg_address.h"

#include <libpq-fe.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "client/sql.h"

bool pg_is_address(const char *text) {
    return text_after(text, "postgres://") != NULL || text_after(text, "postgresql://") != NULL;
}

static const char *option_value(const PQconninfoOption *options, const char *keyword) {
    for (; options->keyword != NULL; options++)
        if (text_equal(options->keyword, keyword) && options->val != NULL)
            return options->val;
    return "";
}

static bool malformed(Error *err, const char *why) {
    error_set(err, ERR_CONFIG, "the PostgreSQL address is malformed: %s", why);
    return error_hint(err, "The form is postgres://user:password@host:port/database. In a "
                           "password, write @ / and %% as %%40 %%2F and %%25.");
}

/* With an unescaped @ or / in a password, libpq takes part of it for the host, port or database,
 * which errors and logs then quote. Its own complaints quote the address, too. */
static bool check_syntax(const char *text, Error *err) {
    char *problem = NULL;
    PQconninfoOption *options = PQconninfoParse(text, &problem);
    if (options == NULL) {
        char *why = memory_check(problem);
        why[strcspn(why, ":\"\n")] = '\0';
        bool result = malformed(err, why);
        PQfreemem(problem);
        return result;
    }
    const char *host = option_value(options, "host"), *port = option_value(options, "port");
    const char *rest = strstr(text, "://") + 3, *path = rest + strcspn(rest, "/");
    bool at_in_host = host[0] != '\0' && strchr(host + 1, '@') != NULL && host[0] != '/';
    bool at_in_path = memchr(path, '@', strcspn(path, "?")) != NULL &&
                      memchr(rest, ':', (size_t)(path - rest)) != NULL;
    bool bad_port = port[strspn(port, "0123456789,")] != '\0';
    PQconninfoFree(options);
    if (at_in_host || at_in_path)
        return malformed(err, "an @ stands where none can");
    return !bad_port || malformed(err, "the port is not a number");
}

static bool is_one_of(const char *keyword, const char *const *list) {
    for (; *list != NULL; list++)
        if (text_equal(keyword, *list))
            return true;
    return false;
}

static void add_option(Arena *arena, Buffer *out, const char *keyword, const char *value) {
    static const char *const files[] = {"sslcert", "sslkey", "sslrootcert", "sslcrl", NULL};
    static const char *const resolved[] = {"service", "passfile", NULL};
    if (value == NULL || value[0] == '\0' || is_one_of(keyword, resolved))
        return;
    if (is_one_of(keyword, files) && !text_equal(value, "system"))
        value = path_absolute(arena, value);
    buffer_item(out, " ", "%s=%s", keyword, sql_backslashed(arena, '\'', value));
}

bool pg_resolve_address(Arena *arena, const char *text, Address *address, Error *err) {
    if (!check_syntax(text, err))
        return false;
    /* Only starting a connection makes libpq read its files; nothing is sent on this one. */
    PGconn *probe = memory_check(PQconnectStart(text));
    PQconninfoOption *options = memory_check(PQconninfo(probe));
    const char *host = option_value(options, "host"), *port = option_value(options, "port");
    if (host[0] == '\0')
        host = option_value(options, "hostaddr");

    Buffer secret = {0};
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        /* Several hosts may each have a line in .pgpass, so there it is read when connecting. */
        bool password = text_equal(option->keyword, "password") && strchr(host, ',') == NULL;
        add_option(arena, &secret, option->keyword, password ? PQpass(probe) : option->val);
    }
    const char *user = option_value(options, "user"), *database = option_value(options, "dbname");
    if (strchr(host, ':') != NULL)
        host = arena_printf(arena, "[%s]", host);
    const char *place = arena_printf(arena, "%s:%s/%s", host, port, database);
    *address = (Address){
        .secret = buffer_finish(&secret, arena),
        .shown = arena_printf(arena, "postgres://%s@%s", user, place),
        .identity = arena_printf(arena, "postgres://%s", place),
    };
    bool understood = user[0] != '\0' || error_set(err, ERR_CONFIG, "%s", PQerrorMessage(probe));
    PQconninfoFree(options);
    PQfinish(probe);
    return understood;
}
