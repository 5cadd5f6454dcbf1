/* A repository's URL taken apart, and checked so that no part of it can act as an option or a command. */
#pragma once

#include "base/error.h"

/* All fields are set, "" where the URL has none. Valid when zeroed. */
typedef struct {
    char *scheme;          /* "ssh" for user@host:path, "file" for an absolute path */
    char *user, *password; /* decoded */
    char *host, *port;
    char *path;   /* with its query */
    char *origin; /* scheme://host[:port] */
    char *bare;   /* the URL without a password, and unless it is SSH without a user */
} Url;

/* ERR_INVALID, with a message that leaves out the URL. */
MUST_USE Error *url_parse(const char *text, Url *out);
void url_drop(Url *url);

bool url_is_http(const Url *url);
/* As written, or else the default of HTTP, HTTPS or a registry. */
const char *url_port(const Url *url);
bool url_same_host(const Url *a, const Url *b); /* and port */
/* Scheme, host and port, a default port being equal to none. */
bool url_same_origin(const Url *a, const Url *b);
/* Host and path, which the HTTPS, SSH and scp spellings of one Git repository have in common. Released with free(). */
char *url_address(const char *text);
/* A reference as found in a Helm index, taken from the directory base. Released with free(). */
char *url_resolve(const Url *base, const char *reference);
/* With spaces and whatever else no URL may hold percent-encoded, as Go sends it. Released with free(). */
char *url_escape(const char *url);
