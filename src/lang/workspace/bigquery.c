/* BigQuery's key may be in the config itself, where no address has room for it. So its driver is
 * given an object; see sink/bigquery/address.h. */
#include "base/json.h"
#include "base/path.h"
#include "lang/workspace/connector.h"

const char *address_of_bigquery(Loader *loader, const Connection *connection) {
    Arena *arena = &loader->arena;
    const Driver *driver = loader_driver(connection->connector->writer);
    const Tree *config = connection->config, *url = tree_get(config, "url");
    if (url != NULL && !driver->claims(tree_text(url))) {
        loader_error(loader, url, "dsl.invalid-config-value", "this is no address of bigquery");
        findings_hint(&loader->findings, "Write it as %s", driver->address_form);
        return NULL;
    }
    json_t *given =
        json_pack("{ss ss ss ss}", "url", url ? tree_text(url) : "bigquery://", "folder",
                  path_folder(arena, path_absolute(arena, connection->tree->file)), "table_set",
                  tree_field(config, "tableSet"), "key", tree_field(config, "serviceAccount"));
    return given ? json_finish(arena, given) : "{}";
}
