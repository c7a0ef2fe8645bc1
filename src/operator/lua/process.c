#include "operator/lua/process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "operator/lua/child.h"

/* A process at work reports many times a second, and enforces the script's timeout itself. */
enum { SILENCE_MS = 10000 };

static int spawn(pid_t *pid, int channel) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, channel, STDIN_FILENO);
#ifdef TAILRACE_FAULTS /* a sanitizer's report has to be seen */
    posix_spawn_file_actions_addclose(&files, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
#else
    posix_spawn_file_actions_addclosefrom_np(&files, STDOUT_FILENO);
#endif
    /* In a group of its own, Ctrl-C does not end it before the engine has stopped. */
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    char *arguments[] = {"tailrace", SCRIPT_CHILD_ARGUMENT, NULL}, *environment[] = {NULL};
    int failure = posix_spawn(pid, "/proc/self/exe", &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static bool launch(ScriptProcess *process, Error *err) {
    int ends[2];
    pid_t pid = 0;
    int failure = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
    if (failure == 0) {
        failure = spawn(&pid, ends[1]);
        close(ends[1]);
        if (failure != 0)
            close(ends[0]);
    }
    if (failure != 0)
        return error_set(err, ERR_TRANSIENT, "cannot start the script's process: %s",
                         strerror(failure));
    process->pid = pid;
    process->channel = ends[0];
    return true;
}

/* Gives the status of waitpid. */
static int reap(ScriptProcess *process) {
    int status = 0;
    if (process->pid == 0)
        return status;
    kill(process->pid, SIGKILL);
    while (waitpid(process->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(process->channel);
    process->pid = 0;
    return status;
}

bool script_is_up(ScriptProcess *process) {
    if (process->pid != 0 && event_wait_fd(NULL, NULL, process->channel, POLLIN, 0))
        reap(process);
    return process->pid != 0;
}

void script_end(ScriptProcess *process) {
    reap(process);
    buffer_free(&process->request);
    buffer_free(&process->reply);
}

bool script_disown(ScriptProcess *process, Error *err) {
    reap(process);
    return error_set(err, ERR_TRANSIENT, "the script's process gave a malformed answer");
}

/* No row is to blame for that, so the error policy does not apply. */
static bool report_death(ScriptProcess *process, Error *err) {
    int status = reap(process);
    if (WIFSIGNALED(status))
        return error_set(err, ERR_TRANSIENT, "the script's process was killed by signal %d",
                         WTERMSIG(status));
    return error_set(err, ERR_TRANSIENT, "the script's process ended with status %d",
                     WEXITSTATUS(status));
}

/* Sends for POLLOUT, and receives for POLLIN. */
static bool transfer(ScriptProcess *process, short direction, char *data, size_t size_bytes,
                     const Event *stop, Error *err) {
    int64_t deadline_ms = clock_monotonic_ms() + SILENCE_MS;
    while (size_bytes > 0) {
        ssize_t moved = direction == POLLIN
                            ? recv(process->channel, data, size_bytes, MSG_DONTWAIT)
                            : send(process->channel, data, size_bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0) {
            data += moved;
            size_bytes -= (size_t)moved;
            deadline_ms = clock_monotonic_ms() + SILENCE_MS;
            continue;
        }
        if (moved == 0 || (errno != EAGAIN && errno != EINTR))
            return report_death(process, err);
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        if (left_ms <= 0)
            return error_set(err, ERR_TRANSIENT, "the script's process has stopped answering");
        event_wait_fd(stop, NULL, process->channel, direction, (int)left_ms);
        if (!event_check_stop(stop, err))
            return false;
    }
    return true;
}

static bool receive(ScriptProcess *process, FrameType *type, const Event *stop, Error *err) {
    char head[FRAME_HEAD_BYTES];
    if (!event_check_stop(stop, err) || !transfer(process, POLLIN, head, sizeof head, stop, err))
        return false;
    Scanner in = scanner_of((Slice){head, sizeof head});
    *type = scan_u8(&in);
    size_t size_bytes = scan_be32(&in);
    if (*type < FRAME_ALIVE || *type > FRAME_STUCK ||
        size_bytes > (*type == FRAME_DONE ? process->memory_bytes : SCRIPT_MAX_MESSAGE_BYTES))
        return script_disown(process, err);
    buffer_clear(&process->reply);
    return transfer(process, POLLIN, buffer_extend(&process->reply, size_bytes), size_bytes, stop,
                    err);
}

void script_describe(Error *err, ErrorCode code, const char *message, unsigned long line) {
    const char *digits = text_after(message, SCRIPT_CHUNK ":");
    char *end = NULL;
    unsigned long named = digits ? strtoul(digits, &end, 10) : 0;
    if (named > 0 && text_after(end, ": ") != NULL) {
        line = named;
        message = text_after(end, ": ");
    }
    if (line > 0)
        error_format(err, code, "line %lu of the script: %s", line, message);
    else
        error_format(err, code, "the script: %s", message);
    text_make_printable(err->message);
}

static bool report_failure(ScriptProcess *process, FrameType type, Error *err) {
    buffer_text(&process->reply);
    Scanner in = scanner_of(buffer_slice(&process->reply));
    uint32_t row = scan_be32(&in), line = scan_be32(&in);
    script_describe(err, ERR_DATA, in.at, line);
    if (type == FRAME_ERROR)
        return false;
    reap(process);
    process->fatal_row = row;
    return error_hint(err, "Correct the script, or raise the node's \"%s\".",
                      type == FRAME_STUCK ? "timeout" : "memory");
}

static void log_print(ScriptProcess *process) {
    buffer_text(&process->reply);
    text_make_printable(process->reply.data);
    if (process->print_count++ < SCRIPT_MAX_PRINTS)
        log_info("node \"%s\" prints: %s", process->name, process->reply.data);
}

bool script_exchange(ScriptProcess *process, const Event *stop, Error *err) {
    FrameType type = FRAME_ALIVE;
    process->fatal_row = NO_ROW;
    frame_end(&process->request);
    bool going =
        transfer(process, POLLOUT, process->request.data, process->request.size_bytes, stop, err);
    while (going && type < FRAME_DONE) {
        going = receive(process, &type, stop, err);
        if (going && type == FRAME_PRINT)
            log_print(process);
    }
    if (!going)
        reap(process);
    return going && (type == FRAME_DONE || report_failure(process, type, err));
}

bool script_start(ScriptProcess *process, Slice script, const Table *input, const Event *stop,
                  Error *err) {
    Buffer *frame = &process->request;
    frame_begin(frame, FRAME_START);
    buffer_add_be32(frame, (uint32_t)process->timeout_ms);
    buffer_add_be32(frame, (uint32_t)process->memory_bytes);
    frame_add_text(frame, script);
    buffer_add_be32(frame, (uint32_t)input->column_count);
    for (size_t i = 0; i < input->column_count; i++) {
        const Column *column = &input->columns[i];
        buffer_add(frame, column->name, strlen(column->name) + 1);
        buffer_add_char(frame, (char)column->kind);
        buffer_add_char(frame, (char)column->is_loose);
    }
    if (launch(process, err) && script_exchange(process, stop, err))
        return true;
    reap(process);
    if (err->code == ERR_DATA) /* it has seen no row yet */
        err->code = ERR_CONFIG;
    return false;
}
