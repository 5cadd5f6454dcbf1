/* for ... do  A  goto next  B  break  C  ::next::  end
 * becomes
 * for ... do local stop repeat  A  do break end  B  do stop = true break end  C  until true if stop then break end  end
 */
#include <ctype.h>

#include "health/sandbox.h"

#define STOP "loop_must_stop_"

typedef struct {
    Str text;
    size_t loop; /* 1 + the position of the token that opens the innermost loop around this one; 0 if there is none */
    Str label;   /* on a token that opens a loop: the label that ends its body */
    bool ends_labelled_loop;
} Token;

typedef VEC(Token) Tokens;

typedef struct {
    size_t loop;
    bool is_loop, awaits_loop_body;
} Scope;

/* The length of a [==[ long string ]==] at the start of text, or 0. */
static size_t long_bracket_length(Str text)
{
    size_t level = 1;
    while (level < text.len && text.ptr[level] == '=')
        level++;
    if (level >= text.len || text.ptr[0] != '[' || text.ptr[level] != '[')
        return 0;
    for (size_t at = level + 1, run = 0; at < text.len; at++) {
        if (text.ptr[at] == ']' && run == level)
            return at + 1;
        run = text.ptr[at] == ']' ? 1 : run > 0 && text.ptr[at] == '=' ? run + 1 : 0;
    }
    return text.len;
}

static bool is_word_char(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static size_t lexeme_length(Str text)
{
    size_t length = 1;
    char first = text.ptr[0];
    if (str_starts(text, "--")) {
        Str line, rest, after_dashes = {text.ptr + 2, text.len - 2};
        str_cut(text, '\n', &line, &rest);
        str_cut(line, '\r', &line, &rest);
        length = str_starts(after_dashes, "[") ? long_bracket_length(after_dashes) : 0;
        return length > 0 ? length + 2 : line.len;
    }
    if (first == '"' || first == '\'') {
        while (length < text.len && text.ptr[length] != first)
            length += text.ptr[length] == '\\' ? 2 : 1;
        return MIN(length + 1, text.len);
    }
    if (first == '[')
        length = long_bracket_length(text);
    while (is_word_char(first) && length < text.len && is_word_char(text.ptr[length]))
        length++;
    return str_starts(text, "::") ? 2 : MAX(length, 1);
}

static void split(Str script, Tokens *tokens)
{
    while (script.len > 0) {
        Str text = {script.ptr, lexeme_length(script)};
        if (!isspace((unsigned char)*text.ptr) && !str_starts(text, "--"))
            vec_push(tokens, (Token){.text = text});
        script = (Str){script.ptr + text.len, script.len - text.len};
    }
}

static bool token_is(const Tokens *tokens, size_t at, const char *text)
{
    return at < tokens->len && str_is(tokens->items[at].text, text);
}

static bool is_label(const Tokens *tokens, size_t at)
{
    return token_is(tokens, at, "::") && token_is(tokens, at + 2, "::");
}

/* A label that is followed only by the ends of the blocks around it, up to its loop's, stands for the next round. */
static void note_label(Tokens *tokens, size_t at, const Scope *scope)
{
    for (size_t end = at + 3; scope->loop && token_is(tokens, end, "end"); end++, scope--)
        if (scope->is_loop) {
            tokens->items[scope->loop - 1].label = tokens->items[at + 1].text;
            tokens->items[end].ends_labelled_loop = true;
            return;
        }
}

static void find_loops(Tokens *tokens)
{
    AUTO(vec_drop) VEC(Scope) scopes = {0};
    vec_push(&scopes, (Scope){0});
    for (size_t at = 0; at < tokens->len; at++) {
        Scope *scope = &scopes.items[scopes.len - 1];
        Scope inner = {.loop = scope->loop};
        Str text = tokens->items[at].text;
        tokens->items[at].loop = scope->loop;
        if (is_label(tokens, at))
            note_label(tokens, at, scope);
        if (str_is(text, "for") || str_is(text, "while")) {
            scope->awaits_loop_body = true;
        } else if (str_is(text, "end") || str_is(text, "until")) {
            scopes.len -= scopes.len > 1;
        } else if (str_is(text, "repeat") || (str_is(text, "do") && scope->awaits_loop_body)) {
            scope->awaits_loop_body = false;
            vec_push(&scopes, (Scope){.loop = at + 1, .is_loop = true});
        } else if (str_is(text, "function")) {
            vec_push(&scopes, (Scope){0});
        } else if (str_is(text, "do") || str_is(text, "if")) {
            vec_push(&scopes, inner);
        }
    }
}

/* What stands in for the token at this position, and for *more tokens after it; NULL if it stays. */
static const char *replacement(const Tokens *tokens, size_t at, size_t *more)
{
    const Token *token = &tokens->items[at];
    if (token->label.len > 0)
        return "do local " STOP " repeat ";
    Str label = token->loop ? tokens->items[token->loop - 1].label : STR("");
    if (label.len == 0)
        return NULL;
    if (str_is(token->text, "break"))
        return " do " STOP " = true break end ";
    if (str_is(token->text, "goto") && at + 1 < tokens->len && str_eq(token[1].text, label)) {
        *more = 1;
        return " do break end ";
    }
    if (is_label(tokens, at) && token[1].text.ptr == label.ptr) {
        *more = 2;
        return " ";
    }
    return token->ends_labelled_loop ? " until true if " STOP " then break end end" : NULL;
}

void sandbox_rewrite_goto(Buf *out, Str script)
{
    AUTO(vec_drop) Tokens tokens = {0};
    if (str_contains(script, "::"))
        split(script, &tokens);
    find_loops(&tokens);
    const char *copied = script.ptr;
    for (size_t at = 0; at < tokens.len; at++) {
        size_t more = 0;
        const char *text = replacement(&tokens, at, &more);
        if (!text)
            continue;
        for (size_t last = at + more; at <= last; at++) {
            Str gone = tokens.items[at].text;
            buf_append(out, (Str){copied, (size_t)(gone.ptr - copied)});
            copied = gone.ptr + gone.len;
        }
        at--;
        buf_add(out, text);
    }
    buf_append(out, (Str){copied, (size_t)(script.ptr + script.len - copied)});
}
