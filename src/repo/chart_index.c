/* An index.yaml can be hundreds of megabytes, so it is read as a stream of events and never built as a tree:
 *   entries: {<chart>: [{version: V, urls: [U, ...]}, ...]} */
#include <stdio.h>
#include <stdlib.h>
#include <yaml.h>

#include "repo/charts.h"

enum { MAX_NESTING = 64 };
/* How many collections are open around a value. */
enum { IN_DOCUMENT = 1, IN_ENTRIES, IN_CHART, IN_VERSION, IN_FIELD };

typedef struct {
    ChartIndex *index;
    int depth;
    struct {
        bool is_mapping, has_key;
        Buf key;
    } levels[MAX_NESTING + 1];
    char *version, *url;
    bool has_entries;
} Reader;

static bool is_under(const Reader *reader, int level, const char *key)
{
    return reader->levels[level].has_key && text_is(buf_text(&reader->levels[level].key), key);
}

static void finish_version(Reader *reader)
{
    const char *name = buf_text(&reader->levels[IN_ENTRIES].key);
    if (reader->version && reader->url) {
        ChartEntry *entry = map_get(&reader->index->charts, name);
        if (!entry) {
            entry = NEW(ChartEntry);
            map_put(&reader->index->charts, name, entry);
        }
        strlist_add(&entry->versions, reader->version);
        strlist_add(&entry->urls, reader->url);
    }
    mem_drop(&reader->version);
    mem_drop(&reader->url);
}

/* Any finished node: a scalar with its text, or an alias or collection with NULL. */
static void finish_node(Reader *reader, const char *text)
{
    int depth = reader->depth;
    if (reader->levels[depth].is_mapping && !reader->levels[depth].has_key) {
        buf_drop(&reader->levels[depth].key);
        buf_add(&reader->levels[depth].key, text ? text : "");
        reader->levels[depth].has_key = true;
        return;
    }
    if (depth >= IN_DOCUMENT && is_under(reader, IN_DOCUMENT, "entries")) {
        reader->has_entries = true;
        if (depth == IN_CHART)
            finish_version(reader);
        else if (depth == IN_VERSION && is_under(reader, IN_VERSION, "version"))
            text_set(&reader->version, text);
        else if (depth == IN_FIELD && is_under(reader, IN_VERSION, "urls") && !reader->url)
            text_set(&reader->url, text);
    }
    reader->levels[depth].has_key = false;
}

static Error *take_event(Reader *reader, const yaml_event_t *event)
{
    if (event->type == YAML_MAPPING_START_EVENT || event->type == YAML_SEQUENCE_START_EVENT) {
        if (reader->depth == MAX_NESTING)
            return error_new(ERR_TOO_LARGE, "line %zu: nested more than %d deep", event->start_mark.line + 1,
                             MAX_NESTING);
        reader->levels[++reader->depth].is_mapping = event->type == YAML_MAPPING_START_EVENT;
    } else if (event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT) {
        reader->depth--;
        finish_node(reader, NULL);
    } else if (event->type == YAML_SCALAR_EVENT || event->type == YAML_ALIAS_EVENT) {
        finish_node(reader, event->type == YAML_SCALAR_EVENT ? (const char *)event->data.scalar.value : NULL);
    }
    return NULL;
}

static Error *read_events(yaml_parser_t *parser, Reader *reader)
{
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return error_new(ERR_INVALID, "line %zu: %s", parser->problem_mark.line + 1,
                             parser->problem ? parser->problem : "not YAML");
        ended = event.type == YAML_DOCUMENT_END_EVENT || event.type == YAML_STREAM_END_EVENT;
        Error *err = take_event(reader, &event);
        yaml_event_delete(&event);
        TRY(err);
    }
    return reader->has_entries ? NULL : error_new(ERR_INVALID, "it has no \"entries\", so this is no Helm repository");
}

Error *chart_index_read(const char *path, ChartIndex *out)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_errno("opening the download");
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input_file(&parser, file);
    Reader reader = {out};
    Error *err = read_events(&parser, &reader);
    for (size_t i = 0; i < COUNT(reader.levels); i++)
        buf_drop(&reader.levels[i].key);
    free(reader.version);
    free(reader.url);
    yaml_parser_delete(&parser);
    fclose(file);
    return err;
}

static void release_entry(void *value)
{
    ChartEntry *entry = value;
    strlist_drop(&entry->versions);
    strlist_drop(&entry->urls);
    free(entry);
}

void chart_index_drop(ChartIndex *index)
{
    map_clear(&index->charts, release_entry);
}
