/* Argo CD's RepoServerService, on top of a renderer and its repositories. */
#pragma once

#include "io/grpc.h"
#include "render/renderer.h"
#include "rpc/cmp_client.h"

/* The user pointer of the routes. All of it is borrowed. */
typedef struct {
    Renderer *renderer;
    Repos *repos;
    const CmpClient *sidecars;
    const char *temp_dir;                        /* for uploaded sources */
    uint64_t max_upload_size, max_unpacked_size; /* of one of them */
    bool list_hidden_directories;
} RepoService;

/* Rendering, revisions and what the UI asks. */
extern const GrpcRoute repo_service_routes[];
/* The methods that read Git trees: the ApplicationSet generators' two, and UpdateRevisionForPaths. */
extern const GrpcRoute repo_tree_routes[];
