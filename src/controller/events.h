/* Kubernetes Events about Applications. They are sent in the background, and dropped if the server cannot keep up. */
#pragma once

#include "controller/state.h"

/* Queues the events that the pass has staged. */
void events_send(Pass *pass);
