#include "client/mysql_address.h"

#include <strings.h>

#include "base/path.h"
#include "base/text.h"
#include "base/url.h"
#include "client/fence.h"

enum { DEFAULT_PORT = 3306 };

static const char *const TLS_MODES[] = {"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA",
                                        "VERIFY_IDENTITY"};

bool my_is_address(const char *text) {
    return text_after(text, "mysql://") != NULL || text_after(text, "mariadb://") != NULL;
}

static bool take_tls_mode(const char *value, MyAddress *address, Error *err) {
    for (size_t i = 0; i < COUNT_OF(TLS_MODES); i++) {
        address->tls = (MyTlsMode)i;
        if (strcasecmp(value, TLS_MODES[i]) == 0)
            return true;
    }
    error_set(err, ERR_CONFIG, "the address has an unknown ssl-mode");
    return error_hint(err, "Write DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY.");
}

static bool take_parameter(Arena *arena, const UrlParameter *given, MyAddress *address,
                           Error *err) {
    const char **file = text_equal(given->name, "ssl-ca")     ? &address->ca_file
                        : text_equal(given->name, "ssl-cert") ? &address->cert_file
                        : text_equal(given->name, "ssl-key")  ? &address->key_file
                                                              : NULL;
    if (text_equal(given->name, "ssl-mode"))
        return take_tls_mode(given->value, address, err);
    if (file == NULL) {
        error_set(err, ERR_CONFIG, "the address has an unknown parameter");
        return error_hint(err, "It takes ssl-mode, ssl-ca, ssl-cert and ssl-key.");
    }
    if (address->is_guests && given->value[0] != '\0')
        return fence_refuse_file(given->name, err);
    *file = given->value[0] ? path_absolute(arena, given->value) : "";
    return true;
}

/* A file that is given is never passed over. */
static bool settle_tls(MyAddress *address, Error *err) {
    bool has_ca = address->ca_file[0] != '\0', has_cert = address->cert_file[0] != '\0';
    if (address->key_file[0] != '\0' && !has_cert) {
        error_set(err, ERR_CONFIG, "the address has ssl-key without ssl-cert");
        return error_hint(err, "Add ssl-cert with the path of the client's certificate.");
    }
    if (address->tls == MY_TLS_DISABLED && (has_ca || has_cert)) {
        error_set(err, ERR_CONFIG, "the address gives a certificate, and ssl-mode is DISABLED");
        return error_hint(err, "Remove one or the other.");
    }
    if (address->tls == MY_TLS_VERIFY_CA && !has_ca) {
        error_set(err, ERR_CONFIG, "ssl-mode is VERIFY_CA, and the address has no ssl-ca");
        return error_hint(err, "Add ssl-ca, or write VERIFY_IDENTITY to trust the system's CAs.");
    }
    MyTlsMode least = has_ca ? MY_TLS_VERIFY_CA : has_cert ? MY_TLS_REQUIRED : MY_TLS_DISABLED;
    address->tls = address->tls > least ? address->tls : least;
    return true;
}

bool my_parse_address(Arena *arena, const char *text, MyAddress *address, Error *err) {
    Url url;
    bool is_guests = fence_unmark(&text);
    if (!url_parse(arena, text, &url, err))
        return false;
    *address = (MyAddress){
        url.user,         url.password, url.host, url.path, url.port ? url.port : DEFAULT_PORT,
        MY_TLS_PREFERRED, "",           "",       "",       is_guests};
    for (size_t i = 0; i < url.parameter_count; i++)
        if (!take_parameter(arena, &url.parameters[i], address, err))
            return false;
    if (url.user[0] != '\0' && url.path[0] != '\0')
        return settle_tls(address, err);
    error_set(err, ERR_CONFIG, "the address names no %s",
              url.user[0] == '\0' ? "user" : "database");
    return error_hint(err, "The form is mysql://user:password@host:3306/database.");
}

static const char *encoded(Arena *arena, const char *text) {
    Buffer out = {0};
    url_encode(&out, text);
    return buffer_finish(&out, arena);
}

bool my_resolve_address(Arena *arena, const char *text, Address *address, Error *err) {
    MyAddress parts;
    if (!my_parse_address(arena, text, &parts, err))
        return false;
    const char *user = encoded(arena, parts.user);
    const char *place =
        arena_printf(arena, "%s:%d/%s", parts.host, parts.port, encoded(arena, parts.database));
    *address = (Address){
        .secret =
            arena_printf(arena, "mysql://%s:%s@%s?ssl-mode=%s&ssl-ca=%s&ssl-cert=%s&ssl-key=%s",
                         user, encoded(arena, parts.password), place, TLS_MODES[parts.tls],
                         encoded(arena, parts.ca_file), encoded(arena, parts.cert_file),
                         encoded(arena, parts.key_file)),
        .shown = arena_printf(arena, "mysql://%s@%s", user, place),
        .identity = arena_printf(arena, "mysql://%s", place),
    };
    return true;
}

bool my_resolve_guest(Arena *arena, const char *text, Address *address, Error *err) {
    MyAddress parts;
    text = fence_mark(arena, text);
    if (!my_parse_address(arena, text, &parts, err) ||
        !my_resolve_address(arena, text, address, err))
        return false;
    /* libmariadb would have to look the name up itself, and could then connect past the fence. */
    if (parts.tls == MY_TLS_VERIFY_IDENTITY) {
        error_set(err, ERR_CONFIG, "ssl-mode=VERIFY_IDENTITY cannot be given over the API");
        return error_hint(
            err,
            "Write REQUIRED; or the operator can save this address with tailrace connection add.");
    }
    address->secret = fence_mark(arena, address->secret);
    return true;
}
