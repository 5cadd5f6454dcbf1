/* A Member's own Lease: getting it, renewing it and giving it back. */
#include "shard/member_state.h"

static void request(Member *member, LeaseVerb verb, Word uid, Word version)
{
    member_send(member, SENDER_RENEWAL, (LeaseRequest){verb, member->lease_name, uid, version});
}

static bool should_give_back(const Member *member)
{
    if (member->table_state == TABLE_NEWER)
        return true;
    return member->leaving && member_index(member) == NO_SHARD && !member->senders[SENDER_TABLE].busy;
}

/* The table comes first, so that a Lease without a table means that the table was deleted. */
static void acquire(Member *member)
{
    const Peer *namesake = peer_named(member, member->lease_name.text);
    if (member->table_state != TABLE_SOUND || member->leaving)
        return;
    if (member->lease_in_doubt || word_is(&namesake->seen.holder, &member->spec.holder))
        request(member, LEASE_GET, NO_WORD, NO_WORD);
    else if (!namesake->seen.exists)
        request(member, LEASE_CREATE, NO_WORD, NO_WORD);
}

void renewal_step(Member *member)
{
    if (!member->term.text[0])
        acquire(member);
    else if (should_give_back(member))
        request(member, LEASE_DELETE, member->term, NO_WORD);
    else if (member->lease_in_doubt)
        request(member, LEASE_GET, NO_WORD, NO_WORD);
    else if (member_is_due(member, member->renew_at))
        request(member, LEASE_UPDATE, NO_WORD, member->lease_version);
}

/* We know that we have stopped, so we need not wait for our own term to end as the others must. */
static void end_term(Member *member, Peer *namesake)
{
    if (member->senders[SENDER_RENEWAL].request.verb != LEASE_DELETE)
        member->spec.notice(member->spec.user, NOTICE_ENDED, "");
    namesake->ended_term = member->term;
    namesake->ended_at = member->now;
    member->term = NO_WORD;
    member->lease_good_until = 0;
}

void renewal_answer(Member *member, Answer answer, const LeaseState *lease)
{
    LeaseVerb verb = member->senders[SENDER_RENEWAL].request.verb;
    if (answer == ANSWER_FAILED)
        return;
    member->lease_in_doubt = answer == ANSWER_CONFLICT && verb != LEASE_DELETE;
    if (member->lease_in_doubt)
        return;
    Peer *namesake = peer_named(member, member->lease_name.text);
    peer_see(member, namesake, lease);
    if (member->term.text[0] && !word_is(&lease->uid, &member->term))
        end_term(member, namesake);
    /* A read finds our holder when the answer to our create was lost. */
    if (lease->exists && (verb == LEASE_CREATE || word_is(&lease->holder, &member->spec.holder)))
        member->term = lease->uid;
    member->lease_version = lease->version;
    member->renew_at = member->now;
    if (lease->exists && verb != LEASE_GET) {
        member->lease_good_until = member_good_until(member, SENDER_RENEWAL);
        member->renew_at = member->senders[SENDER_RENEWAL].sent_at + member_period(member);
    }
}
