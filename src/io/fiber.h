/* A stack and a way to switch to it and back, with the sanitizers told. Only task.c uses this. */
#pragma once

typedef struct Fiber Fiber;

Fiber *fiber_new(void (*entry)(void *user), void *user);
/* Runs the fiber until it yields or its entry function returns. Calls may nest. */
void fiber_resume(Fiber *fiber);
/* Returns to whoever resumed the fiber, which must be the running one. */
void fiber_yield(Fiber *fiber);
void fiber_drop(Fiber **fiber);
