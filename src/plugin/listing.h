/* What a source archive holds, and whether the difference between two could matter to a run. Calls block.
 * Thread: any. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

/* They cover names, links, executable bits and contents. They leave out times, owners, the modes of directories and
 * .git, all of which differ between a stock repo-server's archives of one commit. */
typedef struct {
    Digest content;   /* of everything */
    Digest directory; /* of the application's own */
    Digest listing;   /* of the listing, which also has the names in .git */
} SourceDigests;

/* Reads a tar or tar.gz. Unless listing is NULL, writes a file there with an entry for each path. */
MUST_USE Error *listing_make(const char *archive, const char *app_path, const char *listing, SourceDigests *out);

/* Paths of files. reads is the earlier run's, as plugin/tracer.h wrote it. */
typedef struct {
    const char *earlier, *reads, *present;
    bool listed_git;
} ListingComparison;

/* Sets *cause to what may give another result, such as "lib/a.yaml changed", or to NULL. That is a file which was read,
 * and anything that a stat could have told but for sizes and times. Released with free(). */
MUST_USE Error *listing_compare(const ListingComparison *comparison, char **cause);

/* A digest of the names and contents of the files that were read; with_shape, of all else that listing_compare goes by.
 */
MUST_USE Error *listing_digest_reads(const char *listing, const char *reads, bool with_shape, Digest *out);
