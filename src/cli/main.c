#include "cli/flags.h"

/* Each is defined in the file of its subject. */
#define COMMANDS(row)                                                                                  \
    row(repo_server_command) row(askpass_command) row(plugin_run_command) row(cmp_server_command)      \
        row(plugin_worker_command) row(job_install_command) row(job_agent_command) row(shards_command) \
            row(health_test_command) row(jq_worker_command) row(render_command) row(jsonnet_worker_command)

#define DECLARE(command) extern const Command command;
#define LIST(command) &command,
COMMANDS(DECLARE)

int main(int argc, char **argv)
{
    static const Command *const commands[] = {COMMANDS(LIST) NULL};
    return command_main(commands, NULL, argc, argv);
}
