#include "kube/splitter.h"

enum { ITEM_DEPTH = 2 };

/* Passes over string content, and stops just past the closing quote or at the end. */
static const char *scan_string(Splitter *splitter, const char *at, const char *end)
{
    if (splitter->escaped) {
        splitter->escaped = false;
        at++;
    }
    while (at < end) {
        char c = *at++;
        if (c == '"') {
            splitter->in_string = false;
            break;
        }
        if (c == '\\' && at == end)
            splitter->escaped = true;
        else if (c == '\\')
            at++;
    }
    return at;
}

/* Passes over the current object, and stops just past its last brace or at the end. */
static const char *scan_object(Splitter *splitter, const char *at, const char *end)
{
    size_t outside = splitter->list ? ITEM_DEPTH : 0;
    while (at < end) {
        if (splitter->in_string) {
            at = scan_string(splitter, at, end);
            continue;
        }
        char c = *at++;
        if (c == '"') {
            splitter->in_string = true;
        } else if (c == '{' || c == '[') {
            splitter->depth++;
        } else if ((c == '}' || c == ']') && --splitter->depth == outside) {
            splitter->in_object = false;
            break;
        }
    }
    return at;
}

static bool ends_with_items_key(const Buf *envelope)
{
    Str text = str_trim(buf_view(envelope));
    return str_ends(text, ":") && str_ends(str_trim((Str){text.ptr, text.len - 1}), "\"items\"");
}

/* Takes one step through what lies around a List's items. */
static const char *scan_envelope(Splitter *splitter, const char *at, const char *end)
{
    if (splitter->in_string) {
        const char *past = scan_string(splitter, at, end);
        buf_append(&splitter->envelope, (Str){at, (size_t)(past - at)});
        return past;
    }
    char c = *at;
    if (splitter->in_items && c != ']')
        return at + 1;
    splitter->in_string = c == '"';
    splitter->in_items = c == '[' && splitter->depth == 1 && ends_with_items_key(&splitter->envelope);
    if (c == '{' || c == '[')
        splitter->depth++;
    else if ((c == '}' || c == ']') && splitter->depth > 0)
        splitter->depth--;
    buf_add_char(&splitter->envelope, c);
    return at + 1;
}

static Error *take_piece(Splitter *splitter, Str piece)
{
    if (splitter->partial.len + piece.len > SPLITTER_MAX_OBJECT_BYTES)
        return error_new(ERR_TOO_LARGE, "an object is over the limit of %zu bytes", SPLITTER_MAX_OBJECT_BYTES);
    if (!splitter->in_object && splitter->partial.len == 0)
        return splitter->visit(splitter->user, piece);
    buf_append(&splitter->partial, piece);
    if (splitter->in_object)
        return NULL;
    AUTO(buf_drop) Buf whole = splitter->partial;
    splitter->partial = (Buf){0};
    return splitter->visit(splitter->user, buf_view(&whole));
}

Error *splitter_feed(Splitter *splitter, Str chunk)
{
    if (chunk.len == 0)
        return NULL;
    for (const char *at = chunk.ptr, *end = at + chunk.len; at < end;) {
        if (*at == '{' && (!splitter->list || splitter->in_items))
            splitter->in_object = true;
        if (splitter->in_object) {
            const char *start = at;
            at = scan_object(splitter, at, end);
            TRY(take_piece(splitter, (Str){start, (size_t)(at - start)}));
        } else if (splitter->list) {
            at = scan_envelope(splitter, at, end);
        } else if (str_trim((Str){at++, 1}).len > 0) {
            return error_new(ERR_UNAVAILABLE, "the stream is not JSON");
        }
    }
    if (splitter->envelope.len > MIB)
        return error_new(ERR_UNAVAILABLE, "the reply is not a list of objects");
    return NULL;
}

bool splitter_is_whole(const Splitter *splitter)
{
    return splitter->depth == 0 && !splitter->in_string &&
           (!splitter->list || str_ends(str_trim(buf_view(&splitter->envelope)), "}"));
}

void splitter_drop(Splitter *splitter)
{
    buf_drop(&splitter->envelope);
    buf_drop(&splitter->partial);
}
