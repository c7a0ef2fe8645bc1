#include "api/server.h"
#include "base/log.h"
#include "cli/command.h"
#include "control/control.h"
#include "store/accounts/accounts.h"

static const Option OPTIONS[] = {
    {"listen", OPTION_TEXT, "HOST:PORT", "127.0.0.1:7420",
     "Where to serve the console, the API and metrics"},
    {"tls_cert", OPTION_TEXT, "FILE", NULL, "Serve HTTPS, with this certificate chain in PEM"},
    {"tls_key", OPTION_TEXT, "FILE", NULL, "Its private key"},
    {"host", OPTION_LIST, "NAME", NULL,
     "A name by which the server is reached, beside localhost and any IP address. May be repeated"},
    {"trust_proxy", OPTION_SWITCH, NULL, NULL,
     "Limit logins by the last address in X-Forwarded-For, which a proxy in front adds"},
    LEASE_TTL_OPTION,
    {"workers", OPTION_INT, "N", "4", "How many blueprints run at once", 1, 64},
    {0},
};

static bool run(Invocation *call, Error *err) {
    Config config = {OPTIONS, call->values};
    if (!invocation_open_store(call, err))
        return false;
    log_use_timestamps();
    ServerOptions place = {config_text(&config, "listen"), config_text(&config, "tls_cert"),
                           config_text(&config, "tls_key"), config_list(&config, "host"),
                           config_switch(&config, "trust_proxy")};
    if (!invitation_create_first(invocation_root(call), &call->arena, &place.first_secret, err))
        return false;
    Server *server = server_start(invocation_root(call), &place, err);
    if (server == NULL &&
        (invocation_has(call, "listen") || place.cert_file[0] || place.key_file[0]))
        return false;
    if (server == NULL)
        log_warning("%s; going on without", err->message);
    if (call->root != NULL)
        store_disconnect(call->root, NULL);
    log_info("serving the pipelines of %s", call->store->address.shown);
    ServeOptions options = {.lease_ttl_ms = (int)config_duration_ms(&config, "lease_ttl"),
                            .worker_count = (size_t)config_int(&config, "workers"),
                            .stop = call->stop};
    bool served = call->root ? control_serve(call->store, &options, err)
                             : control_serve_all(call->store, &options, err);
    server_stop(server);
    return served;
}

const Command command_serve = {
    .name = "serve",
    .operands = "",
    .summary =
        "Run every enabled pipeline, or with other daemons a share; serve the console and API",
    .details = "With --org, it runs the pipelines of that organization alone.\n\nExamples:\n"
               "  tailrace serve\n"
               "  tailrace --db postgres://app@db/plant serve --lease-ttl 15s\n"
               "  tailrace serve --listen :7420 --host cdc.example.com --tls-cert cert.pem "
               "--tls-key key.pem\n",
    .options = OPTIONS,
    .run = run,
};
