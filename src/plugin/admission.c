#include "plugin/admission.h"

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

void admission_add(Admission *admission, Ticket *ticket)
{
    bool newcomer = true;
    ticket->round = admission->round + 1;
    for (size_t i = 0; i < admission->tickets.len; i++) {
        if (same_flow(admission->tickets.items[i], ticket)) {
            ticket->round = MAX(ticket->round, admission->tickets.items[i]->round + 1);
            newcomer = false;
        }
    }
    vec_push(&admission->tickets, ticket);
    Ticket **line = admission->tickets.items;
    for (size_t at = admission->tickets.len - 1; at > 0; at--) {
        Ticket *ahead = line[at - 1];
        if (ahead->round <= ticket->round) {
            /* A Project that is being served lets a newcomer go first, but each of its runs only once. */
            if (!newcomer || ahead->round < ticket->round || ahead->running || ahead->yielded ||
                !flow_is_running(admission, ahead))
                break;
            ahead->yielded = true;
        }
        line[at] = ahead;
        line[at - 1] = ticket;
    }
}

void admission_replace(Admission *admission, Ticket *old, Ticket *ticket)
{
    ticket->round = old->round;
    ticket->yielded = old->yielded;
    admission->tickets.items[index_of(admission, old)] = ticket;
}

void admission_remove(Admission *admission, Ticket *ticket)
{
    size_t at = index_of(admission, ticket);
    Ticket **line = admission->tickets.items;
    memmove(line + at, line + at + 1, (--admission->tickets.len - at) * sizeof *line);
    if (ticket->running) {
        ticket->running = false;
        ticket->group->running--;
        admission->running--;
        admission->admitted -= ticket->memory;
    }
}

static AdmissionWait obstacle(const Admission *admission, const Ticket *ticket, bool memory_is_spoken_for)
{
    if (ticket->group->limit && ticket->group->running >= ticket->group->limit)
        return WAIT_PLUGIN_LIMIT;
    if (admission->limit && admission->running >= admission->limit)
        return WAIT_LIMIT;
    if (admission->admitted + ticket->memory > admission->budget)
        return WAIT_MEMORY;
    return memory_is_spoken_for && ticket->memory > 0 ? WAIT_EARLIER_RUN : WAIT_NONE;
}

Ticket *admission_next(Admission *admission)
{
    bool memory_is_spoken_for = false;
    for (size_t i = 0; i < admission->tickets.len; i++) {
        Ticket *ticket = admission->tickets.items[i];
        if (ticket->running)
            continue;
        ticket->wait = obstacle(admission, ticket, memory_is_spoken_for);
        memory_is_spoken_for |= ticket->wait == WAIT_MEMORY;
        if (ticket->wait != WAIT_NONE)
            continue;
        ticket->running = true;
        ticket->group->running++;
        admission->running++;
        admission->admitted += ticket->memory;
        admission->round = MAX(admission->round, ticket->round);
        return ticket;
    }
    return NULL;
}

void admission_drop(Admission *admission)
{
    vec_drop(&admission->tickets);
}
