#pragma once

#define FLOTILLA_VERSION "0.1.0"
/* The Argo CD release whose protocols and behaviour we match. */
#define ARGOCD_VERSION "3.5.1"
