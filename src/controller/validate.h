/* Looks up what an Application's spec refers to, and checks it against its Project. */
#pragma once

#include "controller/pass.h"

/* Fills in the pass's project, cluster, record and `invalid`. False if the cluster is marked to be left alone. */
bool validate_app(Pass *pass);
