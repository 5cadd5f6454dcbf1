#include "io/pool.h"

#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/fs.h"
#include "io/loop.h"
#include "io/task.h"

enum { MAX_THREADS = 4 };

typedef struct Job {
    Error *(*work)(void *user);
    void *user;
    void (*release)(void *user); /* set once the task has left it running */
    Error *result;
    enum { JOB_QUEUED, JOB_RUNNING, JOB_FINISHED, JOB_DELIVERED } state;
    Signal delivered;
    TAILQ_ENTRY(Job) link;
} Job;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work_arrived, job_finished;
    TAILQ_HEAD(, Job) queued, finished;
    pthread_t threads[MAX_THREADS];
    size_t thread_count, unfinished;
    bool stopping;
    int wake_fd;
    struct event *wake_event;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .work_arrived = PTHREAD_COND_INITIALIZER,
          .job_finished = PTHREAD_COND_INITIALIZER,
          .queued = TAILQ_HEAD_INITIALIZER(pool.queued),
          .finished = TAILQ_HEAD_INITIALIZER(pool.finished)};

static void *worker_main(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    while (!pool.stopping) {
        Job *job = TAILQ_FIRST(&pool.queued);
        if (!job) {
            pthread_cond_wait(&pool.work_arrived, &pool.lock);
            continue;
        }
        TAILQ_REMOVE(&pool.queued, job, link);
        job->state = JOB_RUNNING;
        pthread_mutex_unlock(&pool.lock);
        Error *result = job->work(job->user);
        pthread_mutex_lock(&pool.lock);
        job->result = result;
        job->state = JOB_FINISHED;
        pool.unfinished--;
        TAILQ_INSERT_TAIL(&pool.finished, job, link);
        pthread_cond_broadcast(&pool.job_finished);
        eventfd_write(pool.wake_fd, 1);
    }
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

static void job_free(Job *job)
{
    if (job->release)
        job->release(job->user);
    error_drop(&job->result);
    free(job);
}

static Job *next_finished(void)
{
    pthread_mutex_lock(&pool.lock);
    Job *job = TAILQ_FIRST(&pool.finished);
    if (job) {
        TAILQ_REMOVE(&pool.finished, job, link);
        job->state = JOB_DELIVERED;
    }
    pthread_mutex_unlock(&pool.lock);
    return job;
}

static void deliver_finished(evutil_socket_t fd, short what, void *user)
{
    (void)what, (void)user;
    eventfd_t count = 0;
    eventfd_read(fd, &count);
    for (Job *job; (job = next_finished());)
        if (job->release)
            job_free(job);
        else
            signal_wake_all(&job->delivered);
}

static Error *listen_for_results(void)
{
    if (pool.wake_event)
        return NULL;
    pool.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool.wake_fd < 0)
        return error_errno("starting a thread");
    pool.wake_event = event_new(loop_base(), pool.wake_fd, EV_READ | EV_PERSIST, deliver_finished, NULL);
    if (event_add(pool.wake_event, NULL) != 0)
        abort();
    return NULL;
}

static void add_thread(void)
{
    /* Signals belong to the I/O thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&pool.threads[pool.thread_count], NULL, worker_main, NULL) == 0)
        pool.thread_count++;
    else if (pool.thread_count == 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Frees the job, or leaves that to deliver_finished if it is running and has a release. */
static void withdraw(Job *job, void (*release)(void *user))
{
    pthread_mutex_lock(&pool.lock);
    job->release = release;
    while (job->state == JOB_RUNNING && !release)
        pthread_cond_wait(&pool.job_finished, &pool.lock);
    bool running = job->state == JOB_RUNNING;
    if (job->state == JOB_QUEUED) {
        TAILQ_REMOVE(&pool.queued, job, link);
        pool.unfinished--;
    } else if (job->state == JOB_FINISHED) {
        TAILQ_REMOVE(&pool.finished, job, link);
    }
    pthread_mutex_unlock(&pool.lock);
    if (!running)
        job_free(job);
}

Error *pool_run_owned(Error *(*work)(void *user), void *user, void (*release)(void *user))
{
    if (task_is_cancelled()) {
        if (release)
            release(user);
        return task_sleep(0);
    }
    TRY(listen_for_results());
    Job *job = NEW(Job);
    *job = (Job){.work = work, .user = user};
    pthread_mutex_lock(&pool.lock);
    if (++pool.unfinished > pool.thread_count && pool.thread_count < MAX_THREADS)
        add_thread();
    TAILQ_INSERT_TAIL(&pool.queued, job, link);
    pthread_cond_signal(&pool.work_arrived);
    pthread_mutex_unlock(&pool.lock);

    task_lend_stack(!release);
    Error *err = signal_wait(&job->delivered, NO_TIMEOUT);
    task_lend_stack(false);
    if (err) {
        withdraw(job, release);
        return err;
    }
    err = MOVE(job->result);
    job_free(job);
    return err;
}

Error *pool_run(Error *(*work)(void *user), void *user)
{
    return pool_run_owned(work, user, NULL);
}

void pool_stop(void)
{
    if (pool.thread_count == 0)
        return;
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_cond_broadcast(&pool.work_arrived);
    pthread_mutex_unlock(&pool.lock);
    while (pool.thread_count > 0)
        pthread_join(pool.threads[--pool.thread_count], NULL);
    pool.stopping = false;
    deliver_finished(pool.wake_fd, 0, NULL);
    event_free(MOVE(pool.wake_event));
    fd_drop(&pool.wake_fd);
}
