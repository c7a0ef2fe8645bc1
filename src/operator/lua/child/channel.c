#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "operator/lua/child/parts.h"

static void receive_exactly(char *data, size_t size_bytes) {
    while (size_bytes > 0) {
        ssize_t count = read(STDIN_FILENO, data, size_bytes);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            _exit(EXIT_FAILURE);
        data += count;
        size_bytes -= (size_t)count;
    }
}

Scanner child_receive(Buffer *body) {
    char head[FRAME_HEAD_BYTES];
    receive_exactly(head, sizeof head);
    Scanner size = scanner_of((Slice){head + 1, sizeof head - 1});
    size_t size_bytes = scan_be32(&size);
    buffer_clear(body);
    receive_exactly(buffer_extend(body, size_bytes), size_bytes);
    return scanner_of(buffer_slice(body));
}

void child_send(Slice frame) {
    while (frame.size_bytes > 0) {
        ssize_t count = send(STDIN_FILENO, frame.data, frame.size_bytes, MSG_NOSIGNAL);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            _exit(EXIT_FAILURE);
        frame = (Slice){frame.data + count, frame.size_bytes - (size_t)count};
    }
}

/* So short a frame is sent in one piece, and a handler cannot come between its parts. */
static void send_short(FrameType type, Slice prefix, Slice message) {
    char bytes[FRAME_HEAD_BYTES + SCRIPT_MAX_MESSAGE_BYTES + 1];
    Buffer frame = {bytes, 0, sizeof bytes};
    size_t room = SCRIPT_MAX_MESSAGE_BYTES - prefix.size_bytes;
    bytes[0] = (char)type;
    memcpy(bytes + FRAME_HEAD_BYTES, prefix.data, prefix.size_bytes);
    frame.size_bytes = FRAME_HEAD_BYTES + prefix.size_bytes;
    room = message.size_bytes < room ? message.size_bytes : room;
    memcpy(bytes + frame.size_bytes, message.data, room);
    frame.size_bytes += room;
    frame_end(&frame);
    child_send(buffer_slice(&frame));
}

void child_send_message(FrameType type, Slice message) {
    send_short(type, slice_of(""), message);
}

void child_send_failure(FrameType type, uint32_t row, int line, const char *message) {
    uint32_t place[] = {__builtin_bswap32(row), __builtin_bswap32((uint32_t)line)};
    send_short(type, (Slice){(const char *)place, sizeof place}, slice_of(message));
}
