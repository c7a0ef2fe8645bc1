/* The console's files, and the sign of life. */
#include "api/assets.h"
#include "api/route.h"
#include "base/text.h"

static bool send_asset(Request *request, const char *path, Error *err) {
    const Asset *asset = assets;
    while (asset->path != NULL && !text_equal(asset->path, path))
        asset++;
    if (asset->path == NULL)
        return error_set(err, ERR_MISSING, "the console has no such file");
    request->media_type = text_matches(path, "*.js")    ? "text/javascript; charset=utf-8"
                          : text_matches(path, "*.css") ? "text/css; charset=utf-8"
                          : text_matches(path, "*.svg") ? "image/svg+xml"
                                                        : "text/html; charset=utf-8";
    buffer_add(&request->raw, asset->bytes, asset->size_bytes);
    return true;
}

static bool get_console(Request *request, Error *err) {
    return send_asset(request, "index.html", err);
}

static bool get_asset(Request *request, Error *err) {
    return send_asset(request, request->path + strlen("/assets/"), err);
}

static bool get_health(Request *request, Error *err) {
    (void)err;
    request->media_type = "text/plain; charset=utf-8";
    buffer_add_text(&request->raw, "ok\n");
    return true;
}

const Route routes_of_pages[] = {
    {"GET", "/", ACCESS_OPEN, get_console, "getConsole", "The console", "text/html"},
    {"GET", "/assets/{path+}", ACCESS_OPEN, get_asset, "getAsset", "One of the console's files",
     "*/*"},
    {"GET", "/healthz", ACCESS_OPEN, get_health, "getHealth", "Answers while the process is alive",
     "text/plain"},
    {0},
};
