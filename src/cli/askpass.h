/* What a plugin's git runs, as `argocd` with ARGOCD_BINARY_NAME=argocd-git-ask-pass, to obtain the credentials that
 * Argo CD's repo-server lends it. Flotilla's repo-server needs no such helper. */
#pragma once

#include "cli/flags.h"

extern const Command askpass_command;
