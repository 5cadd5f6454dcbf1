/* Command lines as tables. A command lists groups of flags; each group fills one struct of options.
 *
 *   static const Flag rows[] = {
 *       {"port", FLAG_INT, offsetof(Options, port), "8081", "Port to serve on", .env = "ARGOCD_PORT"},
 *       {0},
 *   };
 *
 * A value comes from the command line, else FLOTILLA_<NAME>, else the row's own variable, else its default. */
#pragma once

#include "base/error.h"
#include "base/str.h"

typedef enum {
    FLAG_BOOL,     /* bool */
    FLAG_INT,      /* int64_t, not negative */
    FLAG_TEXT,     /* const char *, never NULL, valid for the process's life */
    FLAG_LIST,     /* StrList; repeatable, and split at the row's separator */
    FLAG_DURATION, /* int64_t milliseconds, from Go's syntax; a bare number is seconds */
    FLAG_SIZE,     /* int64_t bytes, from a Kubernetes quantity */
    FLAG_IGNORED,  /* only tunes Go: accepted, and logged once as having no effect; no field */
    FLAG_REFUSED,  /* not supported: any value but the default is an error, with help as the reason; no field */
} FlagType;

typedef struct {
    const char *name; /* without the dashes; NULL with env set is a setting of the environment alone */
    FlagType type;
    size_t offset;
    const char *fallback; /* the default as it would be typed, or NULL */
    const char *help;
    const char *env;     /* Argo CD's variable */
    char letter;         /* a short form */
    char separator;      /* FLAG_LIST: 0 means a comma, and '\n' in effect none */
    const char *choices; /* FLAG_TEXT: the values allowed, as "a|b|c" */
} Flag;

/* FLAG_IGNORED and FLAG_REFUSED rows whose default is "true" or "false" take no argument, like FLAG_BOOL. */
typedef struct {
    const char *title; /* in --help */
    const Flag *rows;  /* ends with a zeroed row */
    size_t offset;     /* of the group's struct within the command's options */
} FlagGroup;

/* One command. main parses its flags into a zeroed struct of options_size, then calls run in a task.
 * --loglevel and --logformat are added to every command. An error is printed on one line, and gives exit status 1, or 2
 * if it is ERR_USAGE; one with an empty message prints nothing. */
typedef struct {
    const char *name;     /* one word, or two as in "plugin run" */
    const char *operands; /* as in --help: "FILE DIR" */
    size_t min_operands, max_operands;
    const char *summary;     /* one line; NULL hides the command */
    const char *examples;    /* lines, each ending in a newline */
    const FlagGroup *groups; /* ends with a zeroed group */
    size_t options_size;
    Error *(*run)(void *options, const StrList *operands);
    const char *argocd_name; /* the entry-point name that also selects it, such as "argocd-repo-server" */
    const char *env_prefix;  /* of Argo CD's LOGLEVEL and LOGFORMAT variables, such as "ARGOCD_REPO_SERVER_" */
    /* For a helper process of our own, in place of groups and run: called at once, with no loop and no flag parsing.
     * argv[0] is the command's name. Returns the exit status. */
    int (*raw)(int argc, char **argv);
} Command;

/* Picks the command that argv, the program's name or ARGOCD_BINARY_NAME asks for, runs it, and returns the exit status.
 * commands ends with NULL. If nothing names a command, implied is run, unless that is NULL. */
int command_main(const Command *const *commands, const Command *implied, int argc, char **argv);
