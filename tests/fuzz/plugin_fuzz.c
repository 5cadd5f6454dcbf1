/* Any plugin file that parses can be announced and, if it has `job`, made into a Job. */
#include <stdlib.h>

#include "base/doc.h"
#include "plugin/job_spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(plugin_drop) Plugin *plugin = NULL;
    if (error_discard(plugin_parse((Str){(const char *)data, size}, &plugin)))
        return 0;
    json_auto_t *announcements = json_array();
    plugin_announce(plugin, announcements);
    JobSpec spec = {plugin, plugin->bounds.fallback, "name", .agent_image = "image"};
    json_auto_t *job = plugin->job ? job_spec_job(&spec) : NULL;
    if (plugin->job && !doc_get(job, "spec.template.spec.containers"))
        abort();
    return 0;
}
