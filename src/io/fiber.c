#include "io/fiber.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/memory.h"

/* gcc defines a macro for each sanitizer, and clang has a feature. */
#ifdef __has_feature
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
#define WITH_ASAN 1
#include <sanitizer/asan_interface.h>
#define IF_ASAN(statement) statement
#define STACK_SIZE (8 * MIB)
#else
#define IF_ASAN(statement)
#define STACK_SIZE MIB
#endif

#if defined(__SANITIZE_THREAD__) || HAS_FEATURE(thread_sanitizer)
#define WITH_TSAN 1
#include <sanitizer/tsan_interface.h>
#define IF_TSAN(statement) statement
#else
#define IF_TSAN(statement)
#endif

#define GUARD_SIZE (64 * KIB)

typedef struct {
    ucontext_t registers;
    const void *stack;
    size_t stack_size;
    void *asan_state, *tsan_state;
} Context;

struct Fiber {
    Context own, caller;
    void (*entry)(void *user);
    void *user;
};

/* Mapping a stack and faulting its pages in costs more than a short task, so a few are kept. */
static char *spare_stacks[8];
static size_t spare_count;
static Fiber *entering;

static char *stack_new(void)
{
    if (spare_count > 0)
        return spare_stacks[--spare_count];
    char *mapping = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_SIZE, PROT_NONE) != 0) {
        perror("flotilla: mapping a stack");
        abort();
    }
    return mapping + GUARD_SIZE;
}

static void stack_release(char *stack)
{
    /* The last frames never returned. */
    IF_ASAN(ASAN_UNPOISON_MEMORY_REGION(stack + STACK_SIZE - 64 * KIB, 64 * KIB));
    if (spare_count < COUNT(spare_stacks))
        spare_stacks[spare_count++] = stack;
    else
        munmap(stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
}

/* Returns when something switches back to `from`. */
static void switch_context(Context *from, Context *to)
{
#if defined(WITH_ASAN)
    /* AddressSanitizer intercepts swapcontext only to print a warning. */
    volatile bool returned = false;
    getcontext(&from->registers);
    if (!returned) {
        returned = true;
        setcontext(&to->registers);
    }
#elif defined(WITH_TSAN)
    /* ThreadSanitizer keeps a signal for the fiber that it interrupted, until that fiber next calls libc. A SIGCHLD
     * that came just before the switch would wait with it. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    __tsan_switch_to_fiber(to->tsan_state, 0);
    swapcontext(&from->registers, &to->registers);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
#else
    swapcontext(&from->registers, &to->registers);
#endif
}

static void fiber_main(void)
{
    Fiber *fiber = entering;
    IF_ASAN(__sanitizer_finish_switch_fiber(NULL, &fiber->caller.stack, &fiber->caller.stack_size));
    fiber->entry(fiber->user);
    IF_ASAN(__sanitizer_start_switch_fiber(NULL, fiber->caller.stack, fiber->caller.stack_size));
    switch_context(&fiber->own, &fiber->caller);
}

static void context_prepare(Context *context)
{
    getcontext(&context->registers);
    context->registers.uc_stack = (stack_t){.ss_sp = (void *)context->stack, .ss_size = context->stack_size};
    makecontext(&context->registers, fiber_main, 0);
}

Fiber *fiber_new(void (*entry)(void *user), void *user)
{
    Fiber *fiber = NEW(Fiber);
    fiber->entry = entry;
    fiber->user = user;
    fiber->own.stack = stack_new();
    fiber->own.stack_size = STACK_SIZE;
    IF_TSAN(fiber->own.tsan_state = __tsan_create_fiber(0));
    context_prepare(&fiber->own);
    return fiber;
}

void fiber_resume(Fiber *fiber)
{
    entering = fiber;
    IF_TSAN(fiber->caller.tsan_state = __tsan_get_current_fiber());
    IF_ASAN(__sanitizer_start_switch_fiber(&fiber->caller.asan_state, fiber->own.stack, fiber->own.stack_size));
    switch_context(&fiber->caller, &fiber->own);
    IF_ASAN(__sanitizer_finish_switch_fiber(fiber->caller.asan_state, NULL, NULL));
}

void fiber_yield(Fiber *fiber)
{
    IF_ASAN(__sanitizer_start_switch_fiber(&fiber->own.asan_state, fiber->caller.stack, fiber->caller.stack_size));
    switch_context(&fiber->own, &fiber->caller);
    IF_ASAN(__sanitizer_finish_switch_fiber(fiber->own.asan_state, &fiber->caller.stack, &fiber->caller.stack_size));
}

void fiber_drop(Fiber **fiber)
{
    if (*fiber) {
        IF_TSAN(__tsan_destroy_fiber((*fiber)->own.tsan_state));
        stack_release((char *)(*fiber)->own.stack);
    }
    mem_drop(fiber);
}
