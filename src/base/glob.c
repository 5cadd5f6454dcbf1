/* A pattern is compiled to a small automaton, and all of its states advance together over the text,
 * so no pattern can cause backtracking. */
#include "base/glob.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum { OP_CHAR, OP_ANY, OP_ANY_BUT_SLASH, OP_CLASS, OP_FORK, OP_JUMP, OP_ACCEPT } OpCode;

typedef struct {
    OpCode code;
    uint32_t arg; /* the code point, the class's offset in the pattern, or the other state */
} Op;

typedef struct {
    GlobDialect dialect;
    Str pattern;
    size_t at;
    Op *ops;
    uint32_t count;
} Program;

enum { OPS_PER_BYTE = 3, INVALID_BYTE = 0x110000, NO_STATE = INT32_MAX };

/* A byte that is not part of valid UTF-8 stands for itself. */
static uint32_t next_code_point(Str text, size_t *at)
{
    const unsigned char *bytes = (const unsigned char *)text.ptr + *at;
    size_t length = bytes[0] < 0xC2 || bytes[0] > 0xF4 ? 1 : 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t point = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if (*at + i >= text.len || (bytes[i] & 0xC0) != 0x80) {
            length = 1;
            break;
        }
        point = point << 6 | (bytes[i] & 0x3FU);
    }
    *at += length;
    if (length > 1)
        return point;
    return bytes[0] < 0x80 ? bytes[0] : INVALID_BYTE + bytes[0];
}

static bool byte_is(Str text, size_t at, char want)
{
    return at < text.len && text.ptr[at] == want;
}

static bool next_literal(Str pattern, size_t *at, uint32_t *point)
{
    *at += byte_is(pattern, *at, '\\');
    if (*at >= pattern.len)
        return false;
    *point = next_code_point(pattern, at);
    return true;
}

/* Reads the class whose '[' lies just before *at, and tells in *hit whether it holds `point`. */
static bool read_class(const Program *program, size_t *at, uint32_t point, bool *hit)
{
    Str pattern = program->pattern;
    /* A gobwas class is either one range or a list of characters. */
    bool gobwas = program->dialect == GLOB_TEXT || program->dialect == GLOB_SEPARATED;
    bool negated =
        (byte_is(pattern, *at, '!') && program->dialect != GLOB_FILEPATH) || (byte_is(pattern, *at, '^') && !gobwas);
    *at += negated;
    size_t items = 0;
    bool found = false;
    for (; !byte_is(pattern, *at, ']'); items++) {
        uint32_t low = 0;
        if ((program->dialect == GLOB_FILEPATH && byte_is(pattern, *at, '-')) || !next_literal(pattern, at, &low))
            return false;
        uint32_t high = low;
        if (byte_is(pattern, *at, '-') && !byte_is(pattern, *at + 1, ']') && (!gobwas || items == 0)) {
            ++*at;
            if (!next_literal(pattern, at, &high) || (gobwas && (high < low || !byte_is(pattern, *at, ']'))))
                return false;
        }
        found |= low <= point && point <= high;
    }
    ++*at;
    *hit = found != negated;
    return items > 0;
}

static uint32_t emit(Program *program, OpCode code, uint32_t arg)
{
    program->ops[program->count] = (Op){code, arg};
    return program->count++;
}

static void emit_run_of(Program *program, OpCode code)
{
    uint32_t fork = emit(program, OP_FORK, program->count + 3);
    emit(program, code, 0);
    emit(program, OP_JUMP, fork);
}

static bool ends_alternative(const Program *program, size_t at, int depth)
{
    Str pattern = program->pattern;
    return at == pattern.len || (depth > 0 && (byte_is(pattern, at, ',') || byte_is(pattern, at, '}')));
}

static void compile_stars(Program *program, int depth)
{
    Str pattern = program->pattern;
    size_t start = program->at;
    while (byte_is(pattern, program->at, '*'))
        program->at++;
    bool doubled = program->at - start > 1;
    bool crosses = program->dialect == GLOB_TEXT || (program->dialect == GLOB_SEPARATED && doubled);
    if (program->dialect == GLOB_DOUBLESTAR && doubled && (start == 0 || strchr("/{,", pattern.ptr[start - 1]))) {
        if (byte_is(pattern, program->at, '/')) {
            program->at++;
            emit(program, OP_FORK, program->count + 5);
            emit_run_of(program, OP_ANY);
            emit(program, OP_CHAR, '/');
            return;
        }
        crosses = ends_alternative(program, program->at, depth);
    }
    emit_run_of(program, crosses ? OP_ANY : OP_ANY_BUT_SLASH);
}

static bool compile_sequence(Program *program, int depth);

static bool compile_braces(Program *program, int depth)
{
    if (depth > GLOB_MAX_NESTING)
        return false;
    uint32_t exits = NO_STATE; /* the jumps to the end, chained through their arguments */
    for (;;) {
        program->at++;
        uint32_t fork = emit(program, OP_FORK, 0);
        if (!compile_sequence(program, depth) || program->at == program->pattern.len)
            return false;
        exits = emit(program, OP_JUMP, exits);
        bool last = byte_is(program->pattern, program->at, '}');
        program->ops[fork].arg = last ? fork + 1 : program->count;
        if (last)
            break;
    }
    program->at++;
    while (exits != NO_STATE) {
        Op *jump = &program->ops[exits];
        exits = jump->arg;
        jump->arg = program->count;
    }
    return true;
}

static bool compile_sequence(Program *program, int depth)
{
    Str pattern = program->pattern;
    while (!ends_alternative(program, program->at, depth)) {
        char next = pattern.ptr[program->at];
        uint32_t point = 0;
        bool hit = false;
        if (next == '*') {
            compile_stars(program, depth);
        } else if (next == '?') {
            program->at++;
            emit(program, program->dialect == GLOB_TEXT ? OP_ANY : OP_ANY_BUT_SLASH, 0);
        } else if (next == '[') {
            emit(program, OP_CLASS, (uint32_t)++program->at);
            if (!read_class(program, &program->at, 0, &hit))
                return false;
        } else if (next == '{' && program->dialect != GLOB_FILEPATH) {
            if (!compile_braces(program, depth + 1))
                return false;
        } else {
            /* A final doubled star also matches the directory before it. */
            if (program->dialect == GLOB_DOUBLESTAR && pattern.len - program->at == 3 &&
                memcmp(pattern.ptr + program->at, "/**", 3) == 0)
                emit(program, OP_FORK, program->count + 5);
            if (!next_literal(pattern, &program->at, &point))
                return false;
            emit(program, OP_CHAR, point);
        }
    }
    return true;
}

/* The caller frees program->ops, whatever the answer. */
static bool compile(Program *program)
{
    if (program->pattern.len > GLOB_MAX_LENGTH)
        return false;
    program->ops = mem_new(program->pattern.len * OPS_PER_BYTE + 1, sizeof(Op));
    if (!compile_sequence(program, 0))
        return false;
    emit(program, OP_ACCEPT, 0);
    return true;
}

/* The only backward jump is a run's, to a fork whose targets are the state after it and the state
 * after the jump. One pass in order therefore reaches everything. */
static void follow_forks(const Program *program, bool *states)
{
    for (uint32_t i = 0; i < program->count; i++) {
        Op op = program->ops[i];
        if (!states[i] || (op.code != OP_FORK && op.code != OP_JUMP))
            continue;
        states[op.arg] = true;
        if (op.code == OP_FORK)
            states[i + 1] = true;
        else if (op.arg < i)
            states[op.arg + 1] = states[i + 1] = true;
    }
}

static bool op_takes(const Program *program, Op op, uint32_t point)
{
    size_t at = op.arg;
    bool hit = false;
    switch (op.code) {
    case OP_CHAR:
        return op.arg == point;
    case OP_ANY:
        return true;
    case OP_ANY_BUT_SLASH:
        return point != '/';
    case OP_CLASS:
        return read_class(program, &at, point, &hit) && hit;
    default:
        return false;
    }
}

static bool run(const Program *program, Str text)
{
    bool *states = mem_new(program->count + 1, sizeof(bool));
    bool alive = true;
    states[0] = true;
    follow_forks(program, states);
    for (size_t at = 0; alive && at < text.len;) {
        uint32_t point = next_code_point(text, &at);
        alive = false;
        for (uint32_t i = program->count; i-- > 0;) {
            states[i + 1] = states[i] && op_takes(program, program->ops[i], point);
            alive |= states[i + 1];
        }
        states[0] = false;
        follow_forks(program, states);
    }
    bool accepted = states[program->count - 1];
    free(states);
    return accepted;
}

static bool is_literal(Str pattern)
{
    for (size_t i = 0; i < pattern.len; i++)
        if (strchr("*?[{\\", pattern.ptr[i]))
            return false;
    return pattern.len <= GLOB_MAX_LENGTH;
}

bool glob_match(GlobDialect dialect, Str pattern, Str text)
{
    if (is_literal(pattern))
        return str_eq(pattern, text);
    if (dialect == GLOB_TEXT && str_is(pattern, "*"))
        return true;
    Program program = {.dialect = dialect, .pattern = pattern};
    bool matches = compile(&program) && run(&program, text);
    free(program.ops);
    return matches;
}

bool glob_is_valid(GlobDialect dialect, Str pattern)
{
    Program program = {.dialect = dialect, .pattern = pattern};
    bool valid = compile(&program);
    free(program.ops);
    return valid;
}
