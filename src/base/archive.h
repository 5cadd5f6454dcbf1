/* Directories to tar.gz and back, streamed through descriptors. Calls block, so they belong on the pool.
 * A static build needs only `-larchive -lz -Wl,--gc-sections`.
 * Thread: any. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

enum { ARCHIVE_MAX_ENTRIES = 1000000, ARCHIVE_MAX_DEPTH = 128 };

typedef struct {
    Digest checksum; /* SHA-256 of the compressed bytes */
    uint64_t size;   /* of the compressed bytes */
    size_t files;    /* regular files */
} ArchiveSummary;

/* Writes dir's directories, regular files and symlinks to fd in name order, with names relative to dir and no owners
 * or times, so equal trees give equal bytes. Each exclusion is a Go filepath.Match pattern on the whole relative path;
 * a matching directory is left out with all it holds. exclusions may be NULL. */
MUST_USE Error *archive_pack(const char *dir, const StrList *exclusions, int fd, ArchiveSummary *out);

typedef struct {
    uint64_t max_size; /* of the tar stream once decompressed; 0: no limit */
    bool keep_modes;   /* else files get 0644 and directories 0755. Set-id bits are never kept. */
} UnpackOptions;

/* Reads a tar or tar.gz from fd's position into dir, which exists and is empty. Entries other than directories,
 * regular files and symlinks are skipped. Nothing is written through a link or outside dir, and on success no link
 * leads outside it. ERR_INVALID for a damaged archive, "illegal filepath in archive: P" and "illegal filepath in
 * symlink: P"; ERR_TOO_LARGE past a limit. After a failure the caller removes dir. */
MUST_USE Error *archive_unpack(int fd, const char *dir, const UnpackOptions *options);
