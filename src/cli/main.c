#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "client/fence.h"
#include "operator/lua/child.h"

enum { EXIT_USAGE = 2 };

static Event stop;

/* Dying at any moment is safe, so a second signal need not wait for anything. */
static void on_signal(int number) {
    int saved = errno;
    if (event_is_set(&stop))
        _exit(128 + number);
    event_set(&stop);
    errno = saved;
}

static bool allow_networks(Invocation *call, Error *err) {
    const char *inherited = getenv("TAILRACE_ALLOW_NETWORK");
    size_t i;
    json_t *range;
    if (!invocation_has(call, "allow_network") && inherited != NULL && inherited[0] != '\0' &&
        !option_parse(option_find(cli_global_options, "allow_network"), inherited, call->values,
                      err))
        return error_wrap(err, "TAILRACE_ALLOW_NETWORK");
    json_array_foreach(json_object_get(call->values, "allow_network"), i, range)
        if (!fence_allow(json_string_value(range), err))
            return error_wrap(err, "--allow-network");
    return true;
}

static bool run(Invocation *call, Error *err) {
    if (invocation_has(call, "help")) {
        help_print(call);
        return true;
    }
    if (invocation_has(call, "version"))
        return printf("tailrace %s\n", TAILRACE_VERSION) > 0;
    if (text_equal(field_text(call->values, "log_format"), "json"))
        log_use_json();
    if (!allow_networks(call, err))
        return false;
    if (sodium_init() < 0)
        return error_set(err, ERR_CONFIG, "libsodium cannot start");
    event_init(&stop);
    call->stop = &stop;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    return call->command->run(call, err);
}

int main(int argc, char **argv) {
    if (argc == 2 && text_equal(argv[1], SCRIPT_CHILD_ARGUMENT))
        script_child_main();
    Invocation call;
    Error err = {0};
    bool succeeded =
        invocation_parse(&call, argc, argv, &err) && run(&call, &err) &&
        (fflush(stdout) == 0 || error_set(&err, ERR_CONFIG, "cannot write: %s", strerror(errno)));
    if (!succeeded && err.code == ERR_USAGE && err.hint[0] == '\0')
        error_hint(&err, "See tailrace %s%s--help", call.command ? call.command->name : "",
                   call.command ? " " : "");
    if (!succeeded)
        log_error(&err);
    invocation_free(&call);
    return succeeded && !call.found_problem      ? EXIT_SUCCESS
           : !succeeded && err.code == ERR_USAGE ? EXIT_USAGE
                                                 : EXIT_FAILURE;
}
