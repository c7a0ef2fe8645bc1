#include "client/mysql_login.h"

#include <errmsg.h>
#include <errno.h>
#include <mysql/plugin_auth.h>
#include <mysqld_error.h>
#include <unistd.h>

#include "base/memory.h"
#include "client/fence.h"

enum { CONNECT_SECONDS = 10, CERTIFICATE_TRIES = 3, ER_INSECURE_TRANSPORT = 3159 };

/* As in client_plugin.h, which includes a header that is not installed. */
enum { AUTH_PLUGIN_TYPE = 2, AUTH_PLUGIN_VERSION = 0x0101 };
typedef struct {
    struct st_mysql_client_plugin header;
    int (*authenticate)(MYSQL_PLUGIN_VIO *link, MYSQL *conn);
    void *hash_password; /* optional, from libmariadb 3.4 */
} AuthPlugin;

/* Asked for TLS by a server that has none, libmariadb goes on without it; and, believing the link
 * safe, gives caching_sha2_password the password in clear. Its only hook between the server's
 * greeting and our answer is the first authentication plugin. These two answer with no secret, upon
 * which the server names the plugin that the user really has. */
static int require_tls(MYSQL_PLUGIN_VIO *link, MYSQL *conn) {
    bool offers_tls = (conn->server_capabilities & CLIENT_SSL) != 0;
    return offers_tls && link->write_packet(link, NULL, 0) == 0 ? CR_OK : CR_ERROR;
}

static int prefer_tls(MYSQL_PLUGIN_VIO *link, MYSQL *conn) {
    conn->options.use_ssl = (conn->server_capabilities & CLIENT_SSL) != 0 ? 1 : 0;
    return link->write_packet(link, NULL, 0) == 0 ? CR_OK : CR_ERROR;
}

static AuthPlugin requiring = {{AUTH_PLUGIN_TYPE, AUTH_PLUGIN_VERSION, "tailrace_require_tls"},
                               require_tls};
static AuthPlugin preferring = {{AUTH_PLUGIN_TYPE, AUTH_PLUGIN_VERSION, "tailrace_prefer_tls"},
                                prefer_tls};

/* A plugin that libmariadb refuses is not found later, which fails the login. */
static void start_library(void) {
    mysql_library_init(0, NULL, NULL);
    MYSQL *conn = memory_check(mysql_init(NULL));
    mysql_client_register_plugin(conn, &requiring.header);
    mysql_client_register_plugin(conn, &preferring.header);
    mysql_close(conn);
}

static const char *or_null(const char *text) {
    return text[0] != '\0' ? text : NULL;
}

/* Given a CA, libmariadb checks the chain even if it is not to check the host. */
static void set_options(MYSQL *conn, const MyAddress *address) {
    unsigned seconds = CONNECT_SECONDS, protocol = MYSQL_PROTOCOL_TCP, reads_files = 0;
    size_t packet_bytes = MY_MAX_PACKET_BYTES;
    my_bool checks_host = address->tls == MY_TLS_VERIFY_IDENTITY ? 1 : 0;
    mysql_optionsv(conn, MYSQL_OPT_CONNECT_TIMEOUT, &seconds);
    mysql_optionsv(conn, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_optionsv(conn, MYSQL_OPT_LOCAL_INFILE, &reads_files);
    mysql_optionsv(conn, MYSQL_OPT_MAX_ALLOWED_PACKET, &packet_bytes);
    mysql_optionsv(conn, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    mysql_optionsv(conn, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "tailrace");
    mysql_optionsv(conn, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &checks_host);
    if (address->tls == MY_TLS_DISABLED)
        return;
    mysql_optionsv(conn, MYSQL_DEFAULT_AUTH,
                   address->tls == MY_TLS_PREFERRED ? preferring.header.name
                                                    : requiring.header.name);
    mysql_ssl_set(conn, or_null(address->key_file), or_null(address->cert_file),
                  or_null(address->ca_file), NULL, NULL);
}

static bool check_file(const char *parameter, const char *path, Error *err) {
    if (path[0] == '\0' || access(path, R_OK) == 0)
        return true;
    error_set(err, ERR_CONFIG, "cannot read %s: %s", path, strerror(errno));
    return error_hint(err, "Check %s in the address.", parameter);
}

/* One error number stands both for a refusal and for a link that broke during the handshake. */
static bool link_broke(const char *message) {
    static const char *const signs[] = {"eof",       "reset by peer", "Broken pipe", "Success",
                                        "timed out", "temporarily",   "(0)"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(message, signs[i]) != NULL)
            return true;
    return false;
}

static bool lasting(Error *err, const char *hint) {
    err->code = ERR_CONFIG;
    return error_hint(err, "%s", hint);
}

static bool login_failed(My *my, const MyAddress *address, Error *err) {
    unsigned long offers = my->conn->server_capabilities;
    my_fail(my, err);
    if (err->code == ERR_STOPPED)
        return false;
    if (address->tls >= MY_TLS_REQUIRED && offers != 0 && (offers & CLIENT_SSL) == 0) {
        error_set(err, ERR_CONFIG, "the server does not offer TLS");
        return error_hint(err, "Turn on TLS in the server, or change ssl-mode in the address.");
    }
    switch (my->error_number) {
    case ER_ACCESS_DENIED_ERROR:
    case ER_ACCESS_DENIED_NO_PASSWORD_ERROR:
        return lasting(err, "Check the user and password in the address, and whether the user must "
                            "have TLS or a client certificate.");
    case ER_BAD_DB_ERROR:
    case ER_DBACCESS_DENIED_ERROR:
        return lasting(err, "Check the database in the address, and the user's grants on it.");
    case ER_HOST_NOT_PRIVILEGED:
        return lasting(err, "Create the user for this host in the server.");
    case ER_INSECURE_TRANSPORT:
        return lasting(err, "Write ssl-mode=REQUIRED in the address.");
    case ER_NOT_SUPPORTED_AUTH_MODE:
    case CR_AUTH_PLUGIN_CANNOT_LOAD:
        return lasting(err, "Give the user caching_sha2_password or mysql_native_password.");
    case CR_SSL_CONNECTION_ERROR:
        if (!link_broke(err->message))
            return lasting(err, "Check the host, ssl-mode, ssl-ca, ssl-cert and ssl-key in the "
                                "address against the server's certificate.");
        break;
    default:
        break;
    }
    return err->code == ERR_TRANSIENT &&
           error_hint(err, "Check the host and port in the address, and that the server runs.");
}

static bool try_once(My *my, const char *host, const MyAddress *address, Error *err) {
    mysql_close(my->conn);
    my->conn = memory_check(mysql_init(NULL));
    set_options(my->conn, address);
    return mysql_real_connect(my->conn, host, address->user, address->password, address->database,
                              (unsigned)address->port, NULL,
                              CLIENT_MULTI_STATEMENTS | CLIENT_FOUND_ROWS) != NULL ||
           login_failed(my, address, err);
}

/* With TLS 1.3, a server that refuses our certificate may seem merely to hang up. One that is going
 * down does not greet us again. */
static bool hung_up_on_certificate(const My *my, const MyAddress *address, const Error *err) {
    return err->code == ERR_TRANSIENT && address->cert_file[0] != '\0' &&
           my->conn->server_capabilities != 0 &&
           (my->error_number == CR_SERVER_LOST || my->error_number == CR_SSL_CONNECTION_ERROR);
}

static bool log_in(My *my, const char *host, const MyAddress *address, Error *err) {
    if (!check_file("ssl-ca", address->ca_file, err) ||
        !check_file("ssl-cert", address->cert_file, err) ||
        !check_file("ssl-key", address->key_file, err))
        return false;
    for (int tries = 1; !try_once(my, host, address, err); tries++) {
        if (!hung_up_on_certificate(my, address, err))
            return false;
        if (tries == CERTIFICATE_TRIES)
            return lasting(err, "The server seems to refuse the client certificate. Check that it "
                                "trusts the CA of ssl-cert.");
    }
    my->is_mariadb = mariadb_connection(my->conn);
    my->version = (int)mysql_get_server_version(my->conn);
    return true;
}

static bool log_in_guest(My *my, Arena *arena, const char *host, MyAddress address, Error *err) {
    Passage passage;
    if (!fence_look_up(arena, host, &passage, err))
        return false;
    if (passage.needs_tls && address.tls == MY_TLS_DISABLED)
        return fence_refuse(REACH_BY_TLS, err);
    if (passage.needs_tls && address.tls < MY_TLS_REQUIRED)
        address.tls = MY_TLS_REQUIRED;
    for (size_t i = 0; !log_in(my, passage.items[i], &address, err); i++)
        if (err->code != ERR_TRANSIENT || i + 1 == passage.count)
            return false;
    return true;
}

bool my_log_in(My *my, Arena *arena, const MyAddress *address, Error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    const char *host = address->host;
    if (host[0] == '[' && strlen(host) > 2)
        host = arena_text(arena, (Slice){host + 1, strlen(host) - 2});
    return address->is_guests ? log_in_guest(my, arena, host, *address, err)
                              : log_in(my, host, address, err);
}
