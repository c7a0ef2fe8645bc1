#include "source/mysql/spill.h"

#include <errno.h>

#include "base/memory.h"
#include "base/path.h"

static bool file_failed(Error *err) {
    error_set(err, ERR_CONFIG, "cannot use a temporary file in %s: %s", path_temporary_folder(),
              strerror(errno));
    return error_hint(err, "Set TMPDIR to a folder with more room.");
}

/* If we freeze, the server soon lets the writers go on. */
bool my_spill_start(MySpill *spill, My *my, const char *select, Error *err) {
    int fd = path_open_temporary();
    if (fd < 0)
        return file_failed(err);
    spill->file = memory_check(fdopen(fd, "w+"));
    if (!my_exec(my, "SET @patience = @@net_write_timeout, SESSION net_write_timeout = 5", err) ||
        !my_rows_start(my, select, err))
        return false;
    Slice packet;
    do {
        if (!my_read_packet(my, &packet, err))
            return false;
        if (fwrite(&packet.size_bytes, sizeof packet.size_bytes, 1, spill->file) != 1 ||
            fwrite(packet.data, packet.size_bytes, 1, spill->file) != 1)
            return file_failed(err);
    } while (!my_packet_is_end(packet));
    return (fseek(spill->file, 0, SEEK_SET) == 0 || file_failed(err)) &&
           my_exec(my, "SET SESSION net_write_timeout = @patience", err);
}

bool my_spill_next(MySpill *spill, Slice *fields, size_t count, bool *done, Error *err) {
    size_t size_bytes;
    buffer_clear(&spill->packet);
    if (fread(&size_bytes, sizeof size_bytes, 1, spill->file) != 1 ||
        fread(buffer_extend(&spill->packet, size_bytes), size_bytes, 1, spill->file) != 1)
        return file_failed(err);
    return my_row_split(buffer_slice(&spill->packet), fields, count, done, err);
}

void my_spill_close(MySpill *spill) {
    if (spill->file != NULL)
        fclose(spill->file);
    spill->file = NULL;
    buffer_free(&spill->packet);
}
