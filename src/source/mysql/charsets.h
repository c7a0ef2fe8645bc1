/* Text in any of the server's character sets, as the server would convert it to UTF-8. */
#pragma once

#include "client/mysql.h"

typedef struct MyCharset MyCharset;

extern const MyCharset my_charset_utf8;

/* One of the encodings of Unicode, or NULL. Labels in `binary` are taken for UTF-8. */
const MyCharset *my_charset_built_in(const char *name);
/* Asks the server for the tables of any other, once. The result lasts as long as the process. */
const MyCharset *my_charset_load(My *my, const char *name, Error *err);

/* True if the text needs no conversion. */
bool my_charset_passes(const MyCharset *charset, Slice text);
/* Appends it as UTF-8. False if some bytes are no character, and have become '?'. */
bool my_charset_convert(const MyCharset *charset, Slice text, Buffer *out);
