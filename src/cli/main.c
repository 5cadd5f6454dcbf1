#include "cli/flags.h"

/* Each is defined in the file of its subject. */
extern const Command up_command;
extern const Command controller_command;
extern const Command repo_server_command;
extern const Command cmp_server_command;
extern const Command render_command;
extern const Command plan_command;
extern const Command plugin_run_command;
extern const Command status_command;
extern const Command explain_command;
extern const Command diff_command;
extern const Command shards_command;
extern const Command sync_command;
extern const Command refresh_command;
extern const Command wait_command;
extern const Command history_command;
extern const Command rollback_command;
extern const Command terminate_command;
extern const Command confirm_command;
extern const Command pause_command;
extern const Command resume_command;
extern const Command health_test_command;
extern const Command askpass_command;
extern const Command plugin_worker_command;
extern const Command job_install_command;
extern const Command job_agent_command;
extern const Command jq_worker_command;
extern const Command jsonnet_worker_command;

int main(int argc, char **argv)
{
    /* In the order of --help. */
    static const Command *const commands[] = {
        &up_command,          &controller_command, &repo_server_command,    &cmp_server_command,
        &render_command,      &plan_command,       &plugin_run_command,     &status_command,
        &explain_command,     &diff_command,       &shards_command,         &sync_command,
        &refresh_command,     &wait_command,       &history_command,        &rollback_command,
        &terminate_command,   &confirm_command,    &pause_command,          &resume_command,
        &health_test_command, &askpass_command,    &plugin_worker_command,  &job_install_command,
        &job_agent_command,   &jq_worker_command,  &jsonnet_worker_command, NULL,
    };
    return command_main(commands, NULL, argc, argv);
}
