/* What a plugin's git runs, as `argocd` with ARGOCD_BINARY_NAME=argocd-git-ask-pass, to obtain the credentials that
 * Argo CD's repo-server lends it. Those of Flotilla's repo-server are in the environment. */
#pragma once

#include "cli/flags.h"

extern const Command askpass_command;
