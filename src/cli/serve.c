#include "api/server.h"
#include "base/log.h"
#include "cli/command.h"
#include "control/control.h"

static const Option OPTIONS[] = {
    {"listen", OPTION_TEXT, "HOST:PORT", "127.0.0.1:7420", "Where to answer GET /healthz"},
    LEASE_TTL_OPTION,
    {"workers", OPTION_INT, "N", "4", "How many blueprints run at once", 1, 64},
    {0},
};

static bool run(Invocation *call, Error *err) {
    Config config = {OPTIONS, call->values};
    if (!invocation_open_store(call, err))
        return false;
    log_use_timestamps();
    Server *server = server_start(config_text(&config, "listen"), err);
    if (server == NULL && invocation_has(call, "listen"))
        return false;
    if (server == NULL)
        log_warning("%s; going on without", err->message);
    log_info("serving the pipelines of %s", call->store->address.shown);
    ServeOptions options = {.lease_ttl_ms = (int)config_duration_ms(&config, "lease_ttl"),
                            .worker_count = (size_t)config_int(&config, "workers"),
                            .stop = call->stop};
    bool served = control_serve(call->store, &options, err);
    server_stop(server);
    return served;
}

const Command command_serve = {
    .name = "serve",
    .operands = "",
    .summary = "Run every enabled pipeline, or with other daemons an even share of them",
    .details = "Examples:\n"
               "  tailrace serve\n"
               "  tailrace --db postgres://app@db/plant serve --lease-ttl 15s\n",
    .options = OPTIONS,
    .run = run,
};
