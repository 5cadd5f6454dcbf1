#include "apply/writer.h"
#include "sync/hook.h"

ApplyMode apply_mode_of(const json_t *options, const json_t *target, const json_t *live)
{
    return (ApplyMode){
        .server_side = sync_has_option(options, target, "ServerSideApply=true") &&
                       !sync_object_has_option(target, "ServerSideApply=false"),
        .replace = sync_has_option(options, target, "Replace=true") || sync_object_has_option(live, "Replace=true"),
        .force = sync_object_has_option(target, "Force=true") || sync_object_has_option(live, "Force=true"),
        .ignore_unknown_fields = sync_has_option(options, target, "Validate=false"),
    };
}
