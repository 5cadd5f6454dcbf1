/* YAML to jansson values and back, as Kubernetes reads and writes it.
 *
 * Dialect:  YAML 1.1 turned into JSON. Plain yes/no/on/off/y/n are booleans, 0644 is octal, 1e3 is
 *           the integer 1000, timestamps stay strings, keys become strings, the last duplicate key
 *           wins, and anchors and merge keys are expanded. A text that is a series of JSON objects
 *           is read as JSON.
 * Encoding: UTF-8, or UTF-16 with a byte order mark; any line ends.
 * Errors:   ERR_INVALID, or ERR_TOO_LARGE past a limit, as "line 3: cause". The caller adds the file's name.
 * Results:  share no value with each other, so an alias can be edited without touching its anchor.
 * Thread:   any. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

enum {
    YAML_MAX_DEPTH = 200,            /* mappings and sequences inside each other */
    YAML_MAX_ALIAS_BYTES = 64 << 20, /* memory that all aliases of one text may expand to */
};

/* Receives one document, which is borrowed (json_incref keeps it) and starts at `line`. */
typedef Error *YamlVisit(void *user, json_t *document, size_t line);

/* Visits each document in order, skipping empty and null ones. Stops at the first error, be it the
 * text's or the visitor's. */
MUST_USE Error *yamldoc_each(Str text, YamlVisit *visit, void *user);

/* *out is an array of all documents but empty and null ones. */
MUST_USE Error *yamldoc_parse_all(Str text, json_t **out);

/* *out is the only document, or JSON null if there is none. A second document is an error. */
MUST_USE Error *yamldoc_parse(Str text, json_t **out);

/* Appends value as one block-style document with sorted keys, ending in a newline, without "---". */
void yamldoc_write(Buf *out, const json_t *value);

/* Sets *out to text as UTF-8 without a byte order mark: a view of text itself or of storage. */
MUST_USE Error *text_to_utf8(Str text, Buf *storage, Str *out);
