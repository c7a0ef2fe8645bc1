#include "base/memory.h"
#include "sink/iceberg/iceberg.h"

enum { MAX_LOADERS = 4 }; /* each holds a row group */

static const Option OPTIONS[] = {
    SINK_PREFIX_OPTION,
    {"commit_interval", OPTION_DURATION, "TIME", "1m", "Commit to Iceberg no more often than this",
     0, 3600000},
    {0},
};

static void close_sink(Sink *base) {
    IceSink *sink = (IceSink *)base;
    for (size_t i = 0; i < sink->table_count; i++)
        ice_close_table(&sink->tables[i]);
    index_close(&sink->index);
    catalog_close(&sink->catalog);
    ice_close_desk(&sink->desk);
    json_decref(sink->entry_schema);
    json_decref(sink->list_schema);
    arena_free(&sink->scratch);
    arena_free(&sink->arena);
    free(sink);
}

static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    IceSink *sink = memory_zeroed(sizeof *sink);
    *sink = (IceSink){{sink_driver_of(node)},
                      node,
                      owner,
                      .entry_schema = ice_entry_schema(),
                      .list_schema = ice_list_schema()};
    ice_open_desk(&sink->desk, sink);
    if (ice_parse_address(&sink->arena, node->address.secret, &sink->address, err)) {
        sink->catalog = (Catalog){sink->address.folder ? &catalog_folder : &catalog_rest,
                                  &sink->address, &sink->desk.storage};
        if (sink->catalog.kind->open(&sink->catalog, err))
            return &sink->base;
    }
    close_sink(&sink->base);
    return NULL;
}

/* The engine wants to know only how far the table has got. */
static bool highest_version(Sink *base, const Target *target, Version *version, Error *err) {
    (void)err;
    const Mark *mark = &((IceSink *)base)->tables[target->table->index].mark;
    *version = version_make(mark->generation, mark->position, 0);
    return true;
}

const SinkDriver sink_iceberg = {
    .base = {"iceberg_sink", ROLE_SINK, "iceberg:DIR, or iceberg+https://catalog?warehouse=NAME",
             OPTIONS, ice_is_address, ice_resolve_address, .resolve_guest = ice_resolve_guest},
    .hashes_rows = true,
    .stages_copies = true,
    .max_loaders = MAX_LOADERS,
    .open = open_sink,
    .close = close_sink,
    .inspect = ice_inspect,
    .attach = ice_attach,
    .rehearse = ice_rehearse,
    .release = ice_release,
    .copy_begin = ice_copy_begin,
    .loader_open = ice_loader_open,
    .loader_write = ice_loader_write,
    .loader_flush = ice_loader_flush,
    .loader_close = ice_loader_close,
    .copy_publish = ice_copy_publish,
    .write = ice_write,
    .try_write = ice_write,
    .commit = ice_commit,
    .scan = ice_scan,
    .approximate = ice_approximate,
    .highest_version = highest_version,
};
