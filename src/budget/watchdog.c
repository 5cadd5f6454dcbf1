#include "budget/watchdog.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "budget/processes.h"

/* The next look comes before renders that touch memory this fast on every core could pass their room by OVERSHOOT. */
#define BYTES_A_MS ((int64_t)(8 * MIB))
#define OVERSHOOT ((int64_t)(16 * MIB))

enum { LONGEST_PAUSE_MS = 25, STEADY_PAUSE_MS = 4 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_thread;
    int cores;
    int64_t budget, ceiling;
    int64_t strangers;      /* the memory of our other children, at the last look */
    int64_t outside;        /* the memory of this process and its other children */
    VEC(Watched *) watched; /* oldest first */
    uint64_t children;      /* ever followed */
} dog = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* One look at /proc. */
typedef struct {
    ProcessTrees trees;
    int64_t own;
} Sample;

typedef VEC(TriageEntry) TriageList;

/* All that follow, up to the thread's own function, need the lock. */

static int64_t present_room(void)
{
    return MAX(MIN(dog.budget, dog.ceiling - dog.outside), 0);
}

static const ProcessTree *tree_of(const Sample *sample, const Watched *watched)
{
    for (size_t i = 0; i < sample->trees.len; i++) {
        if (sample->trees.items[i].pids.items[0] == watched->child)
            return &sample->trees.items[i];
    }
    return NULL;
}

/* Updates what each one uses, and returns the sum for those that have not been stopped. */
static int64_t take_in(const Sample *sample)
{
    int64_t total = 0, held = 0, strangers = 0;
    for (size_t i = 0; i < sample->trees.len; i++)
        strangers += sample->trees.items[i].memory;
    for (size_t i = 0; i < dog.watched.len; i++) {
        Watched *watched = dog.watched.items[i];
        const ProcessTree *tree = tree_of(sample, watched);
        strangers -= tree ? tree->memory : 0;
        held += watched->held;
        watched->usage.used = watched->held + (tree ? tree->memory : 0);
        watched->usage.peak = MAX(watched->usage.peak, watched->held + (tree ? tree->at_least : 0));
        total += watched->usage.fate == FATE_GOES_ON ? watched->usage.used : 0;
    }
    /* A child that is just coming or going is taken for a stranger, so it takes two looks to believe in one. */
    dog.outside = MIN(strangers, dog.strangers) + MAX(sample->own - held, 0);
    dog.strangers = strangers;
    return total;
}

static void stop(Watched *watched, const ProcessTree *tree, Fate fate)
{
    watched->usage.fate = fate;
    watched->usage.room = present_room();
    kill(watched->child, watched->stop_signal);
    for (size_t i = 1; i < tree->pids.len; i++)
        kill(tree->pids.items[i], SIGKILL);
}

/* Goes by what is sure. Returns the most that the others may have between them. */
static int64_t stop_what_does_not_fit(const Sample *sample, int64_t margin)
{
    AUTO(vec_drop) TriageList entries = {0};
    for (size_t i = 0; i < dog.watched.len; i++) {
        const Watched *watched = dog.watched.items[i];
        const ProcessTree *tree = watched->usage.fate == FATE_GOES_ON ? tree_of(sample, watched) : NULL;
        int64_t held = watched->usage.fate == FATE_GOES_ON ? watched->held : 0;
        vec_push(&entries, (TriageEntry){held + (tree ? tree->at_least : 0), tree != NULL, watched->is_brief});
    }
    triage(entries.items, entries.len, present_room(), margin);
    int64_t total = 0;
    for (size_t i = 0; i < entries.len; i++) {
        Watched *watched = dog.watched.items[i];
        if (entries.items[i].fate != FATE_GOES_ON)
            stop(watched, tree_of(sample, watched), entries.items[i].fate);
        total += watched->usage.fate == FATE_GOES_ON ? watched->usage.used : 0;
    }
    return total;
}

/* Gives up the lock meanwhile. */
static void look(Sample *sample, bool exact)
{
    pthread_mutex_unlock(&dog.lock);
    process_trees_drop(&sample->trees);
    sample->trees = process_trees_below_us(exact);
    sample->own = processes_own_memory();
    pthread_mutex_lock(&dog.lock);
}

static size_t count_children(void)
{
    size_t count = 0;
    for (size_t i = 0; i < dog.watched.len; i++)
        count += dog.watched.items[i]->child != 0;
    return count;
}

/* Returns the pause until the next round. *total is that of the last one, and then of this one. */
static int64_t make_round(int64_t *total)
{
    int64_t began = clock_ms(), before = *total, processes = 0;
    Sample sample = {0};
    look(&sample, false);
    *total = take_in(&sample);
    /* They will have grown as much again by the next round. */
    int64_t margin = MIN(MAX(*total - before, 0), present_room() / 4);
    if (*total + margin > present_room())
        *total = stop_what_does_not_fit(&sample, margin);
    if (*total > present_room()) {
        look(&sample, true);
        take_in(&sample);
        *total = stop_what_does_not_fit(&sample, 0);
    }
    bool is_growing = margin > 0;
    for (size_t i = 0; i < sample.trees.len; i++)
        processes += (int64_t)sample.trees.items[i].pids.len;
    process_trees_drop(&sample.trees);
    int64_t pause = (present_room() - *total + OVERSHOOT) / (BYTES_A_MS * MAX(MIN(processes, dog.cores), 1));
    int64_t shortest = is_growing ? 1 : MAX(STEADY_PAUSE_MS, clock_ms() - began);
    return MIN(MAX(pause, shortest), LONGEST_PAUSE_MS);
}

/* Since Linux 6.12 a thread that asks for short turns on the CPU gets them sooner. It needs no privilege. */
static void ask_for_short_turns(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0), .runtime_ns = 500000};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *keep_watch(void *unused)
{
    ask_for_short_turns();
    pthread_mutex_lock(&dog.lock);
    for (int64_t total = 0;;) {
        while (count_children() == 0)
            pthread_cond_wait(&dog.changed, &dog.lock);
        uint64_t children = dog.children;
        int64_t pause_ns = make_round(&total) * 1000000;
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until = (struct timespec){until.tv_sec + (until.tv_nsec + pause_ns) / 1000000000,
                                  (until.tv_nsec + pause_ns) % 1000000000};
        if (children == dog.children)
            pthread_cond_clockwait(&dog.changed, &dog.lock, CLOCK_MONOTONIC, &until);
    }
    return unused;
}

static void start_thread(void)
{
    dog.cores = (int)sysconf(_SC_NPROCESSORS_ONLN); /* a CPU quota does not limit a burst */
    /* Signals belong to the I/O thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_watch, NULL) != 0)
        abort();
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    dog.has_thread = true;
}

void watchdog_set_limits(int64_t budget, int64_t ceiling)
{
    pthread_mutex_lock(&dog.lock);
    dog.budget = budget;
    dog.ceiling = ceiling;
    pthread_mutex_unlock(&dog.lock);
}

int64_t watchdog_room(void)
{
    pthread_mutex_lock(&dog.lock);
    int64_t room = present_room();
    pthread_mutex_unlock(&dog.lock);
    return room;
}

void watchdog_add(Watched *watched)
{
    pthread_mutex_lock(&dog.lock);
    vec_push(&dog.watched, watched);
    Watched **all = dog.watched.items;
    size_t at = dog.watched.len - 1;
    for (; at > 0 && all[at - 1]->seniority > watched->seniority; at--)
        all[at] = all[at - 1];
    all[at] = watched;
    pthread_mutex_unlock(&dog.lock);
}

void watchdog_remove(Watched *watched)
{
    pthread_mutex_lock(&dog.lock);
    size_t kept = 0;
    for (size_t i = 0; i < dog.watched.len; i++) {
        if (dog.watched.items[i] != watched)
            dog.watched.items[kept++] = dog.watched.items[i];
    }
    dog.watched.len = kept;
    pthread_mutex_unlock(&dog.lock);
}

Usage watchdog_usage(const Watched *watched)
{
    pthread_mutex_lock(&dog.lock);
    Usage usage = watched->usage;
    pthread_mutex_unlock(&dog.lock);
    return usage;
}

void watchdog_follow(Watched *watched, pid_t child, int stop_signal, int64_t held)
{
    pthread_mutex_lock(&dog.lock);
    if (child && !dog.has_thread)
        start_thread();
    if (child != watched->child) {
        dog.children++;
        watched->usage.used = held;
        pthread_cond_signal(&dog.changed);
    }
    watched->child = child;
    watched->stop_signal = stop_signal;
    watched->held = held;
    pthread_mutex_unlock(&dog.lock);
}

void watchdog_hold(Watched *watched, int64_t bytes)
{
    int64_t own = bytes > TRIAGE_SMALL_BYTES ? processes_own_memory() : 0, others = 0;
    pthread_mutex_lock(&dog.lock);
    for (size_t i = 0; i < dog.watched.len; i++) {
        others += dog.watched.items[i] == watched ? 0 : dog.watched.items[i]->usage.used;
        own -= dog.watched.items[i]->held;
    }
    /* The thread looks only while there are children. */
    if (bytes > TRIAGE_SMALL_BYTES && count_children() == 0)
        dog.outside = MAX(own, 0);
    Usage *usage = &watched->usage;
    usage->peak = MAX(usage->peak, bytes);
    if (bytes <= TRIAGE_SMALL_BYTES || others + bytes <= present_room()) {
        watched->held = usage->used = bytes;
    } else if (usage->fate == FATE_GOES_ON) {
        usage->room = present_room();
        usage->fate = bytes > usage->room ? FATE_TOO_LARGE : FATE_GIVES_WAY;
    }
    pthread_mutex_unlock(&dog.lock);
}
