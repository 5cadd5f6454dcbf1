/* The system's root certificates, found as a Go program finds them: those in the file SSL_CERT_FILE, or else in the
 * distribution's bundle, and those in every file of the directories SSL_CERT_DIR, or else of /etc/ssl/certs.
 * They are read once, at first use. Thread: I/O. */
#pragma once

#include <openssl/types.h>

#include "base/str.h"

/* Borrowed for the life of the process. */
X509_STORE *roots_store(void);
/* Appends them as PEM, for a program that follows other rules. */
void roots_write(Buf *out);
