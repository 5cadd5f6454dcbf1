#include "budget/admission.h"

#include "base/str.h"

static bool same_flow(const Ticket *a, const Ticket *b)
{
    return a->group == b->group && text_is(a->project, b->project);
}

static size_t index_of(const Admission *admission, const Ticket *ticket)
{
    size_t at = 0;
    while (admission->tickets.items[at] != ticket)
        at++;
    return at;
}

static bool flow_is_running(const Admission *admission, const Ticket *ticket)
{
    for (size_t i = 0; i < admission->tickets.len; i++) {
        if (admission->tickets.items[i]->running && same_flow(admission->tickets.items[i], ticket))
            return true;
    }
    return false;
}

static void move_forward(Admission *admission, size_t from, size_t to)
{
    Ticket **line = admission->tickets.items, *ticket = line[from];
    memmove(line + to + 1, line + to, (from - to) * sizeof *line);
    line[to] = ticket;
}

/* is_newcomer: the ticket is its Project's only one. */
static bool may_pass(const Admission *admission, const Ticket *ticket, bool is_newcomer, Ticket *ahead)
{
    if (ahead->priority != ticket->priority)
        return ahead->priority < ticket->priority;
    if (ahead->round != ticket->round)
        return ahead->round > ticket->round;
    /* A Project that is being served lets a newcomer go first, but each of its runs only once. */
    if (!is_newcomer || ahead->yielded || !flow_is_running(admission, ahead))
        return false;
    return ahead->yielded = true;
}

static void find_place(Admission *admission, size_t from, bool is_newcomer)
{
    Ticket **line = admission->tickets.items;
    size_t to = from;
    while (to > 0 && (line[to - 1]->running || may_pass(admission, line[from], is_newcomer, line[to - 1])))
        to--;
    move_forward(admission, from, to);
}

void admission_add(Admission *admission, Ticket *ticket)
{
    bool is_newcomer = true;
    ticket->round = admission->round + 1;
    for (size_t i = 0; i < admission->tickets.len; i++) {
        const Ticket *other = admission->tickets.items[i];
        if (!same_flow(other, ticket))
            continue;
        is_newcomer = false;
        if (other->priority >= ticket->priority)
            ticket->round = MAX(ticket->round, other->round + 1);
    }
    vec_push(&admission->tickets, ticket);
    find_place(admission, admission->tickets.len - 1, is_newcomer);
}

void admission_replace(Admission *admission, Ticket *old, Ticket *ticket)
{
    int priority = ticket->priority;
    ticket->priority = old->priority;
    ticket->round = old->round;
    ticket->yielded = old->yielded;
    admission->tickets.items[index_of(admission, old)] = ticket;
    admission_raise(admission, ticket, priority);
}

void admission_raise(Admission *admission, Ticket *ticket, int priority)
{
    if (priority <= ticket->priority)
        return;
    ticket->priority = priority;
    find_place(admission, index_of(admission, ticket), false);
}

static void stop_running(Admission *admission, Ticket *ticket)
{
    ticket->group->running -= ticket->running;
    admission->running -= ticket->running;
    ticket->running = false;
}

void admission_put_back(Admission *admission, Ticket *ticket)
{
    stop_running(admission, ticket);
    move_forward(admission, index_of(admission, ticket), 0);
}

void admission_remove(Admission *admission, Ticket *ticket)
{
    size_t at = index_of(admission, ticket);
    Ticket **line = admission->tickets.items;
    memmove(line + at, line + at + 1, (--admission->tickets.len - at) * sizeof *line);
    stop_running(admission, ticket);
}

static AdmissionWait obstacle(const Admission *admission, const Ticket *ticket, MemoryRoom room,
                              bool memory_is_spoken_for)
{
    if (ticket->group->limit && ticket->group->running >= ticket->group->limit)
        return WAIT_GROUP_LIMIT;
    if (admission->limit && admission->running >= admission->limit)
        return WAIT_LIMIT;
    if (ticket->memory.likely == 0)
        return WAIT_NONE;
    if (ticket->memory.likely > room.likely && ticket->memory.least > room.least)
        return WAIT_MEMORY;
    return memory_is_spoken_for ? WAIT_EARLIER_RUN : WAIT_NONE;
}

/* Keeps a steady stream of urgent runs from starving the others. */
static void count_pass(Admission *admission, const Ticket *started)
{
    Ticket **line = admission->tickets.items;
    size_t count = admission->tickets.len, oldest = count;
    for (size_t i = 0; i < count; i++) {
        bool was_passed = !line[i]->running && line[i]->priority < started->priority;
        if (was_passed && (oldest == count || line[i]->round < line[oldest]->round))
            oldest = i;
    }
    admission->passes = oldest == count ? 0 : (admission->passes + 1) % ADMISSION_MAX_PASSES;
    if (oldest == count || admission->passes > 0)
        return;
    line[oldest]->priority = started->priority;
    move_forward(admission, oldest, 0);
}

Ticket *admission_next(Admission *admission, MemoryRoom room)
{
    bool memory_is_spoken_for = false;
    for (size_t i = 0; i < admission->tickets.len; i++) {
        Ticket *ticket = admission->tickets.items[i];
        if (ticket->running)
            continue;
        ticket->wait = obstacle(admission, ticket, room, memory_is_spoken_for);
        memory_is_spoken_for |= ticket->wait == WAIT_MEMORY;
        if (ticket->wait != WAIT_NONE)
            continue;
        ticket->running = true;
        ticket->group->running++;
        admission->running++;
        admission->round = MAX(admission->round, ticket->round);
        count_pass(admission, ticket);
        return ticket;
    }
    return NULL;
}

void admission_drop(Admission *admission)
{
    vec_drop(&admission->tickets);
}
