/* What runs inside a Job's Pod. Both are whole programs: they block, and return an exit status. */
#pragma once

#define AGENT_INSTALL_COMMAND "job-install"
#define AGENT_COMMAND "job-agent"
#define AGENT_FILE "agent"

#define AGENT_ADDRESS_VARIABLE "FLOTILLA_CALLBACK_ADDRESS"
#define AGENT_FINGERPRINT_VARIABLE "FLOTILLA_CALLBACK_SHA256"
#define AGENT_TOKEN_VARIABLE "FLOTILLA_CALLBACK_TOKEN"

/* "job-install DIR", in the init container: copies this program to DIR/agent. */
int agent_install_main(int argc, char **argv);

/* "job-agent DIR", in the plugin's container: fetches the order and the source into DIR, runs the plugin, and sends
 * back its output. Neither passes through memory whole. */
int agent_main(int argc, char **argv);
