#include "client/pg_address.h"

#include <libpq-fe.h>
#include <openssl/x509.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "client/fence.h"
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

static void show(Arena *arena, const char *user, const char *host, const char *port,
                 const char *database, Address *address) {
    const char *place =
        arena_printf(arena, strchr(host, ':') ? "[%s]:%s/%s" : "%s:%s/%s", host, port, database);
    address->shown = arena_printf(arena, "postgres://%s@%s", user, place);
    address->identity = arena_printf(arena, "postgres://%s", place);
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
    const char *user = option_value(options, "user");
    show(arena, user, host, port, option_value(options, "dbname"), address);
    address->secret = buffer_finish(&secret, arena);
    bool understood = user[0] != '\0' || error_set(err, ERR_CONFIG, "%s", PQerrorMessage(probe));
    PQconninfoFree(options);
    PQfinish(probe);
    return understood;
}

/* All that libpq would otherwise take from the environment, or from files in the home folder. */
static const char GUEST_DEFAULTS[] =
    "port=5432 password='' passfile=/nonexistent options='' sslmode=prefer sslcert=/nonexistent"
    " sslkey=/nonexistent sslrootcert=/nonexistent sslcrl=/nonexistent gssencmode=disable";

static bool take_guests(Arena *arena, const PQconninfoOption *options, Address *address,
                        Error *err) {
    static const char *const allowed[] = {"host",
                                          "port",
                                          "dbname",
                                          "user",
                                          "password",
                                          "sslmode",
                                          "channel_binding",
                                          "target_session_attrs",
                                          "application_name",
                                          "options",
                                          NULL};
    const char *host = option_value(options, "host"), *port = option_value(options, "port"),
               *user = option_value(options, "user"), *database = option_value(options, "dbname");
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
        if (option->val != NULL && !is_one_of(option->keyword, allowed))
            return error_set(err, ERR_CONFIG, "%s cannot be given over the API", option->keyword);
    if (host[0] == '\0' || strpbrk(host, ",/@") != NULL || user[0] == '\0' || database[0] == '\0')
        return malformed(err,
                         "over the API it needs a user, one host on the network, and a database");
    Buffer secret = {0};
    buffer_add_text(&secret, GUEST_DEFAULTS);
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
        add_option(arena, &secret, option->keyword, option->val);
    if (text_after(option_value(options, "sslmode"), "verify-") != NULL)
        add_option(arena, &secret, "sslrootcert", X509_get_default_cert_file());
    show(arena, user, host, port[0] ? port : "5432", database, address);
    address->secret = fence_mark(arena, buffer_finish(&secret, arena));
    return true;
}

bool pg_resolve_guest(Arena *arena, const char *text, Address *address, Error *err) {
    if (!check_syntax(text, err))
        return false;
    PQconninfoOption *options = memory_check(PQconninfoParse(text, NULL));
    bool taken = take_guests(arena, options, address, err);
    PQconninfoFree(options);
    return taken;
}

static bool pin(Arena *arena, const PQconninfoOption *options, const char **conninfo, Error *err) {
    const char *host = option_value(options, "host"), *mode = option_value(options, "sslmode");
    Passage passage;
    if (!fence_look_up(arena, host, &passage, err))
        return false;
    if (passage.needs_tls && text_equal(mode, "disable"))
        return fence_refuse(REACH_BY_TLS, err);
    Buffer hosts = {0}, numbers = {0}, pinned = {0};
    for (size_t i = 0; i < passage.count; i++) {
        buffer_item(&hosts, ",", "%s", host);
        buffer_item(&numbers, ",", "%s", passage.items[i]);
    }
    buffer_add_text(&pinned, *conninfo);
    add_option(arena, &pinned, "host", buffer_finish(&hosts, arena));
    add_option(arena, &pinned, "hostaddr", buffer_finish(&numbers, arena));
    if (passage.needs_tls && text_after(mode, "verify-") == NULL)
        add_option(arena, &pinned, "sslmode", "require");
    *conninfo = buffer_finish(&pinned, arena);
    return true;
}

bool pg_pin_guest(Arena *arena, const char **conninfo, Error *err) {
    PQconninfoOption *options = PQconninfoParse(*conninfo, NULL);
    bool pinned = options ? pin(arena, options, conninfo, err) : malformed(err, "it is damaged");
    PQconninfoFree(options);
    return pinned;
}

Address pg_other_login(Arena *arena, const Address *address, const char *database, const char *user,
                       const char *password) {
    PQconninfoOption *options = memory_check(PQconninfoParse(address->secret, NULL));
    const char *host = option_value(options, "host");
    Address other;
    Buffer secret = {0};
    database = database ? database : option_value(options, "dbname");
    buffer_add_text(&secret, address->secret);
    add_option(arena, &secret, "dbname", database);
    add_option(arena, &secret, "user", user);
    add_option(arena, &secret, "password", password);
    other.secret = buffer_finish(&secret, arena);
    show(arena, user, host[0] ? host : option_value(options, "hostaddr"),
         option_value(options, "port"), database, &other);
    PQconninfoFree(options);
    return other;
}
