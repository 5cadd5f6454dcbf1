/* An index.yaml can be hundreds of megabytes, so it is read as a stream of events and never built as a tree:
 *   entries: {<chart>: [{version: V, urls: [U, ...]}, ...]}
 * As in Helm it may be JSON, its keys match in any case, and aliases and merge keys are followed. */
#include <ctype.h>
#include <stdlib.h>
#include <yaml.h>
#include <zlib.h>

#include "base/doc.h"
#include "repo/charts.h"

enum { MAX_NESTING = 64, MAX_TEXT = 8192, MAX_ALIASED_BYTES = 64 << 20 };
/* How many collections are open around a value. */
enum { IN_DOCUMENT = 1, IN_ENTRIES, IN_CHART };

/* All that matters of a node, and so all that is kept of one with an anchor. Any member may be NULL. */
typedef struct {
    char *text;          /* of a scalar, or of a sequence's first item */
    char *version, *url; /* of a mapping, or of the first in a sequence that has one */
    char *chart;         /* whose list of versions it is */
} Node;

typedef struct {
    Node node;
    char *anchor;
    bool is_mapping, has_key;
    Buf key;
} Level;

typedef struct {
    ChartIndex *index;
    gzFile file;
    size_t max_size;
    int depth;
    Level levels[MAX_NESTING + 1];
    Map anchors; /* of Node */
    size_t aliased_bytes;
    bool is_index;
} Reader;

static void node_drop(Node *node)
{
    free(node->text);
    free(node->version);
    free(node->url);
    free(node->chart);
    *node = (Node){0};
}

static void release_node(void *node)
{
    if (node)
        node_drop(node);
    free(node);
}

static void reader_drop(Reader *reader)
{
    for (size_t i = 0; i < COUNT(reader->levels); i++) {
        node_drop(&reader->levels[i].node);
        mem_drop(&reader->levels[i].anchor);
        buf_drop(&reader->levels[i].key);
    }
    map_clear(&reader->anchors, release_node);
}

static bool is_under(const Level *level, const char *key)
{
    return level->has_key && strcasecmp(buf_text(&level->key), key) == 0;
}

static bool is_in_entries(const Reader *reader, int depth)
{
    return reader->depth == depth && is_under(&reader->levels[IN_DOCUMENT], "entries");
}

static void set_unless_set(char **place, const char *text)
{
    if (!*place)
        text_set(place, text);
}

static void add_version(Reader *reader, const char *version, const char *url)
{
    const char *name = buf_text(&reader->levels[IN_ENTRIES].key);
    ChartEntry *entry = map_get(&reader->index->charts, name);
    if (!entry) {
        entry = NEW(ChartEntry);
        map_put(&reader->index->charts, name, entry);
    }
    strlist_add(&entry->versions, version);
    strlist_add(&entry->urls, url);
}

/* Gives a finished node to the collection around it. */
static void add_node(Reader *reader, const Node *node, const char *anchor)
{
    if (anchor) {
        Node *kept = NEW(Node);
        text_set(&kept->text, node->text);
        text_set(&kept->version, node->version);
        text_set(&kept->url, node->url);
        text_set(&kept->chart, is_in_entries(reader, IN_ENTRIES) ? buf_text(&reader->levels[IN_ENTRIES].key) : NULL);
        release_node(map_put(&reader->anchors, anchor, kept));
    }
    Level *level = &reader->levels[reader->depth];
    if (level->is_mapping && !level->has_key) {
        buf_resize(&level->key, 0);
        buf_add(&level->key, node->text ? node->text : "");
        level->has_key = true;
        return;
    }
    reader->is_index |= reader->depth == IN_DOCUMENT && (is_under(level, "entries") || is_under(level, "generated"));
    if (is_in_entries(reader, IN_CHART) && node->version && node->url)
        add_version(reader, node->version, node->url);
    if (!level->is_mapping)
        set_unless_set(&level->node.text, node->text);
    if (!level->is_mapping || is_under(level, "<<")) {
        set_unless_set(&level->node.version, node->version);
        set_unless_set(&level->node.url, node->url);
    } else if (is_under(level, "version")) {
        text_set(&level->node.version, node->text);
    } else if (is_under(level, "urls")) {
        text_set(&level->node.url, node->text);
    }
    level->has_key = false;
}

/* No name, version or URL is longer than MAX_TEXT. */
static void add_scalar(Reader *reader, Str text, const char *anchor)
{
    add_node(reader, &(Node){text.len > MAX_TEXT ? NULL : (char *)text.ptr}, anchor);
}

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

static Error *add_alias(Reader *reader, const char *anchor)
{
    const Node *node = map_get(&reader->anchors, anchor);
    if (!node)
        return error_new(ERR_INVALID, "no anchor is named '%.100s'", anchor);
    const ChartEntry *same =
        node->chart && is_in_entries(reader, IN_ENTRIES) ? map_get(&reader->index->charts, node->chart) : NULL;
    for (size_t i = 0, count = same ? same->urls.len : 0; i < count; i++) {
        reader->aliased_bytes += sizeof(Node) + strlen(same->versions.items[i]) + strlen(same->urls.items[i]);
        add_version(reader, same->versions.items[i], same->urls.items[i]);
    }
    reader->aliased_bytes += length_of(node->text) + length_of(node->version) + length_of(node->url);
    if (reader->aliased_bytes > MAX_ALIASED_BYTES)
        return error_new(ERR_TOO_LARGE, "aliases stand for more than %d bytes", MAX_ALIASED_BYTES);
    add_node(reader, node, NULL);
    return NULL;
}

static Error *open_collection(Reader *reader, bool is_mapping, const char *anchor)
{
    if (reader->depth == MAX_NESTING)
        return error_new(ERR_TOO_LARGE, "nested more than %d deep", MAX_NESTING);
    Level *level = &reader->levels[++reader->depth];
    level->is_mapping = is_mapping;
    level->has_key = false;
    text_set(&level->anchor, anchor);
    return NULL;
}

static void close_collection(Reader *reader)
{
    Level *level = &reader->levels[reader->depth--];
    add_node(reader, &level->node, level->anchor);
    node_drop(&level->node);
}

static Error *take_event(Reader *reader, const yaml_event_t *event)
{
    if (event->type == YAML_MAPPING_START_EVENT)
        return open_collection(reader, true, (const char *)event->data.mapping_start.anchor);
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return open_collection(reader, false, (const char *)event->data.sequence_start.anchor);
    if (event->type == YAML_ALIAS_EVENT)
        return add_alias(reader, (const char *)event->data.alias.anchor);
    if (event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT)
        close_collection(reader);
    else if (event->type == YAML_SCALAR_EVENT)
        add_scalar(reader, (Str){(const char *)event->data.scalar.value, event->data.scalar.length},
                   (const char *)event->data.scalar.anchor);
    return NULL;
}

static bool is_past_limit(const Reader *reader)
{
    return (size_t)gztell(reader->file) > reader->max_size;
}

static int read_block(void *user, unsigned char *block, size_t size, size_t *got)
{
    const Reader *reader = user;
    *got = gzfread(block, 1, size, reader->file);
    return !is_past_limit(reader);
}

static int read_byte(const Reader *reader)
{
    return is_past_limit(reader) ? EOF : gzgetc(reader->file);
}

static Error *read_yaml(Reader *reader)
{
    AUTO(yaml_parser_delete) yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_input(&parser, read_block, reader);
    for (bool ended = false; !ended;) {
        AUTO(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return error_new(ERR_INVALID, "line %zu: %s", parser.problem_mark.line + 1,
                             parser.problem ? parser.problem : "not YAML");
        ended = event.type == YAML_DOCUMENT_END_EVENT || event.type == YAML_STREAM_END_EVENT;
        TRY(error_wrap(take_event(reader, &event), "line %zu", event.start_mark.line + 1));
    }
    return NULL;
}

/* The opening quote has been read. */
static void read_json_string(Reader *reader, Buf *quoted)
{
    buf_resize(quoted, 0);
    buf_add_char(quoted, '"');
    for (int c = 0, is_escaped = 0; (c = read_byte(reader)) != EOF; is_escaped = !is_escaped && c == '\\') {
        if (quoted->len <= MAX_TEXT)
            buf_add_char(quoted, (char)c);
        if (c == '"' && !is_escaped)
            break;
    }
    json_auto_t *value = doc_load(buf_view(quoted));
    add_scalar(reader, (Str){json_string_value(value), json_string_length(value)}, NULL);
}

/* The first character has been read. */
static bool read_json_literal(Reader *reader, Buf *word, int c)
{
    buf_resize(word, 0);
    for (; word->len <= MAX_TEXT && (isalnum(c) || c == '+' || c == '-' || c == '.'); c = read_byte(reader))
        buf_add_char(word, (char)c);
    json_auto_t *value = gzungetc(c, reader->file) == EOF ? NULL : doc_load(buf_view(word));
    add_scalar(reader, json_is_number(value) ? buf_view(word) : (Str){0}, NULL);
    return value != NULL;
}

/* libyaml refuses some JSON, such as an emoji written as two escapes. False if the text is not a JSON object. */
static bool read_json(Reader *reader)
{
    AUTO(buf_drop) Buf text = {0};
    for (int c; (c = read_byte(reader)) != EOF;) {
        if (isspace(c) || c == ',' || c == ':')
            continue;
        if (reader->depth == 0 && c != '{')
            return false;
        if (c == '{' || c == '[') {
            if (error_discard(open_collection(reader, c == '{', NULL)))
                return false;
        } else if (c == '}' || c == ']') {
            close_collection(reader);
            if (reader->depth == 0)
                return true;
        } else if (c == '"') {
            read_json_string(reader, &text);
        } else if (!read_json_literal(reader, &text, c)) {
            return false;
        }
    }
    return false;
}

Error *chart_index_read(const char *path, size_t max_size, ChartIndex *out)
{
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return error_errno("opening the download");
    AUTO(reader_drop) Reader reader = {out, file, max_size};
    Error *err = NULL;
    if (!read_json(&reader) && !is_past_limit(&reader)) {
        reader_drop(&reader);
        chart_index_drop(out);
        reader = (Reader){out, file, max_size};
        err = gzrewind(file) == 0 ? read_yaml(&reader) : error_new(ERR_INVALID, "its compression is damaged");
    }
    int status = Z_OK;
    gzerror(file, &status);
    if (is_past_limit(&reader) || status != Z_OK) {
        error_drop(&err);
        err = status == Z_OK ? error_new(ERR_TOO_LARGE, "it is over the limit of %zu bytes", max_size)
                             : error_new(ERR_INVALID, "its compression is damaged");
    }
    gzclose(file);
    TRY(err);
    return reader.is_index ? NULL : error_new(ERR_INVALID, "it has no \"entries\", so this is no Helm repository");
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
