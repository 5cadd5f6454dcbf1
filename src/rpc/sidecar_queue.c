#include "rpc/sidecar_queue.h"

#include "base/clock.h"
#include "base/doc.h"
#include "base/metrics.h"

typedef enum { TICKET_WAITING, TICKET_ADMITTED, TICKET_OUTDATED } TicketState;

/* Lives on its caller's stack. */
typedef struct SidecarTicket {
    LIST_ENTRY(SidecarTicket) siblings;
    const char *plugin;
    const json_t *env;
    int64_t since_ms;
    TicketState state;
    Signal changed;
} Ticket;

static Metric run_count = {"flotilla_sidecar_runs", "Plugin runs that the repo-server holds, by state.", METRIC_GAUGE,
                           .labels = {"state"}};

static const char *project_of(const Ticket *ticket)
{
    return doc_key_str(ticket->env, "ARGOCD_APP_PROJECT_NAME");
}

static json_int_t last_turn(const SidecarQueue *queue, const Ticket *ticket)
{
    return json_integer_value(json_object_get(queue->last_turns, project_of(ticket)));
}

static void settle(Ticket *ticket, TicketState state)
{
    LIST_REMOVE(ticket, siblings);
    ticket->state = state;
    signal_wake_all(&ticket->changed);
}

/* Each call follows one arrival or departure, so at most one run can start. */
static void advance(SidecarQueue *queue)
{
    Ticket *next = NULL;
    size_t waiting = 0;
    for (Ticket *ticket = LIST_FIRST(&queue->waiting); ticket; ticket = LIST_NEXT(ticket, siblings), waiting++)
        if (!next || last_turn(queue, ticket) <= last_turn(queue, next))
            next = ticket;
    if (next && (queue->limit == 0 || queue->running < queue->limit)) {
        if (!queue->last_turns)
            queue->last_turns = json_object();
        json_object_set_new(queue->last_turns, project_of(next), json_integer(++queue->turn));
        queue->running++;
        waiting--;
        settle(next, TICKET_ADMITTED);
    }
    if (queue->running == 0)
        json_decref(MOVE(queue->last_turns));
    metric_set(&run_count, (double)waiting, LABELS("waiting"));
    metric_set(&run_count, (double)queue->running, LABELS("running"));
}

static bool same_variable(const Ticket *a, const Ticket *b, const char *name)
{
    return text_is(doc_key_str(a->env, name), doc_key_str(b->env, name));
}

static bool is_outdated_by(const Ticket *old, const Ticket *ticket)
{
    static const char *const identity[] = {"ARGOCD_APP_NAME", "ARGOCD_APP_SOURCE_REPO_URL", "ARGOCD_APP_SOURCE_PATH",
                                           "ARGOCD_APP_SOURCE_TARGET_REVISION", "ARGOCD_APP_PARAMETERS"};
    for (size_t i = 0; i < COUNT(identity); i++)
        if (!same_variable(old, ticket, identity[i]))
            return false;
    return text_is(old->plugin, ticket->plugin) && !same_variable(old, ticket, "ARGOCD_APP_REVISION");
}

Error *sidecar_queue_enter(SidecarQueue *queue, const char *plugin, const json_t *env)
{
    Ticket ticket = {.plugin = plugin, .env = env, .since_ms = clock_ms()}, *old = LIST_FIRST(&queue->waiting);
    while (old && !is_outdated_by(old, &ticket))
        old = LIST_NEXT(old, siblings);
    if (old) {
        LIST_INSERT_AFTER(old, &ticket, siblings);
        settle(old, TICKET_OUTDATED);
    } else {
        LIST_INSERT_HEAD(&queue->waiting, &ticket, siblings);
    }
    advance(queue);

    Error *err = ticket.state == TICKET_WAITING ? signal_wait(&ticket.changed, NO_TIMEOUT) : NULL;
    if (ticket.state == TICKET_WAITING) {
        LIST_REMOVE(&ticket, siblings);
        advance(queue);
    } else if (err && ticket.state == TICKET_ADMITTED) {
        sidecar_queue_leave(queue);
    } else if (!err && ticket.state == TICKET_OUTDATED) {
        err = error_new(ERR_CONFLICT, "a run for another commit took this one's place in the queue");
    }
    return err;
}

void sidecar_queue_leave(SidecarQueue *queue)
{
    queue->running--;
    advance(queue);
}

typedef struct {
    const Ticket *ticket;
    json_int_t order[3]; /* its place within its Project, that Project's last turn, and its first waiting run's place */
} Place;

static int compare_places(const void *left, const void *right)
{
    const Place *a = left, *b = right;
    for (size_t i = 0; i < COUNT(a->order); i++)
        if (a->order[i] != b->order[i])
            return a->order[i] < b->order[i] ? -1 : 1;
    return 0;
}

void sidecar_queue_describe(const SidecarQueue *queue, const char *plugin, json_t *waiting)
{
    AUTO(vec_drop) VEC(Place) places = {0};
    for (const Ticket *ticket = LIST_FIRST(&queue->waiting); ticket; ticket = LIST_NEXT(ticket, siblings))
        vec_push(&places, (Place){ticket});
    AUTO(map_drop) Map latest = {0};
    for (size_t i = places.len; i-- > 0;) {
        Place *place = &places.items[i];
        const Place *before = map_put(&latest, project_of(place->ticket), place);
        place->order[0] = before ? before->order[0] + 1 : 0;
        place->order[1] = last_turn(queue, place->ticket);
        place->order[2] = before ? before->order[2] : -(json_int_t)i;
    }
    mem_sort(places.items, places.len, sizeof(Place), compare_places);
    json_int_t in_sidecar = (json_int_t)json_array_size(waiting);
    for (size_t i = 0; i < places.len; i++) {
        const Ticket *ticket = places.items[i].ticket;
        if (text_is(ticket->plugin, plugin))
            json_array_append_new(
                waiting,
                json_pack("{s:s,s:s,s:f,s:I,s:s}", "application", doc_key_str(ticket->env, "ARGOCD_APP_NAME"),
                          "project", project_of(ticket), "seconds", (double)(clock_ms() - ticket->since_ms) / SECOND_MS,
                          "position", in_sidecar + (json_int_t)i + 1, "reason", "the repo-server's parallelism limit"));
    }
}
