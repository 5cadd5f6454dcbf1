/* Runs a pass: takes the steps in the order of pass_order.h, and acts on the result. */
#pragma once

#include "controller/owned.h"

/* Does what the Application's schedule wants. What is left undone stays wanted. Waits. */
void reconcile(Owned *owned);
