#include <stdlib.h>

#include "base/fs.h"
#include "base/log.h"
#include "common.pb-c.h"
#include "io/grpc.h"
#include "io/socket.h"
#include "unit/check.h"

#define PATIENT_MS 60000

static const GrpcMethod ECHO = {"/test.Test/Echo", &common__name_value__descriptor, &common__name_value__descriptor};
static const GrpcMethod SUM = {"/test.Test/Sum", &common__name_value__descriptor, &common__name_value__descriptor,
                               true};
static const GrpcMethod ABSENT = {"/test.Test/Absent", &common__empty__descriptor, &common__empty__descriptor};

typedef struct {
    char *dir, *address;
    GrpcServer *server;
    GrpcClient *client;
    size_t hanging, cancelled;
    Signal release;
} Bench;

/* The request's name says what to do. */
static Error *serve_echo(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    Bench *bench = user;
    if (doc_is(request, "name", "fail"))
        return grpc_with_code(call, GRPC_NOT_FOUND, error_new(ERR_CONFLICT, "%s", doc_str(request, "value")));
    if (doc_is(request, "name", "hang")) {
        bench->hanging++;
        Error *err = signal_wait(&bench->release, NO_TIMEOUT);
        bench->cancelled += error_is(err, ERR_CANCELLED);
        TRY(err);
    }
    doc_set_str(reply, "value", doc_str(request, "value"));
    return NULL;
}

static Error *serve_sum(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)request;
    size_t total = 0;
    for (;;) {
        json_auto_t *message = NULL;
        TRY(grpc_receive(call, &message));
        if (!message)
            break;
        TRY(serve_echo(user, call, message, reply));
        total += strlen(doc_str(message, "value"));
    }
    doc_set_take(reply, "value", json_sprintf("%zu", total));
    return NULL;
}

static void bench_listen(Bench *bench, SSL_CTX *tls)
{
    static const GrpcRoute routes[] = {{&ECHO, serve_echo}, {&SUM, serve_sum}, {0}};
    assert_ok(grpc_listen(bench->address, tls, &bench->server));
    grpc_serve(bench->server, routes, bench);
}

static void bench_start(Bench *bench, SSL_CTX *server_tls, SSL_CTX *client_tls)
{
    assert_ok(temp_dir_new("/tmp", "grpc", &bench->dir));
    bench->address = text_printf("unix:%s/s", bench->dir);
    bench_listen(bench, server_tls);
    bench->client = grpc_client_new(bench->address, client_tls);
}

static void bench_drop(Bench *bench)
{
    grpc_client_drop(&bench->client);
    grpc_server_drop(&bench->server);
    temp_dir_drop(&bench->dir);
    free(bench->address);
}

static json_t *pair(const char *name, const char *value)
{
    return json_pack("{s:s, s:s}", "name", name, "value", value);
}

static Error *echo(Bench *bench, const char *name, const char *value, int64_t timeout_ms)
{
    json_auto_t *request = pair(name, value), *reply = NULL;
    TRY(grpc_call(bench->client, &ECHO, request, timeout_ms, &reply));
    assert_true(doc_is(reply, "value", value));
    return NULL;
}

static char *filler(size_t size)
{
    return memset(mem_new(size + 1, 1), 'x', size);
}

static void wait_for_count(const size_t *count, size_t wanted)
{
    for (int i = 0; i < PATIENT_MS && *count < wanted; i++)
        assert_ok(task_sleep(1));
    assert_int_equal(*count, wanted);
}

static GrpcCall *start_hanging(Bench *bench)
{
    GrpcCall *call = NULL;
    json_auto_t *request = pair("hang", "late");
    size_t before = bench->hanging;
    assert_ok(grpc_open(bench->client, &ECHO, NO_TIMEOUT, &call));
    assert_ok(grpc_send(call, request));
    wait_for_count(&bench->hanging, before + 1);
    return call;
}

TASK_TEST(messages_of_any_size_up_to_the_limit_pass)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    static const size_t sizes[] = {0, 1, 16379, 65536, 262144, 1500000};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        AUTO_FREE char *value = filler(sizes[i]);
        assert_ok(echo(&bench, "", value, PATIENT_MS));
    }
    AUTO_FREE char *value = filler(2 * MIB);
    assert_error(echo(&bench, "", value, PATIENT_MS), ERR_TOO_LARGE, "ARGOCD_GRPC_MAX_SIZE_MB");
    assert_ok(echo(&bench, "", "after", PATIENT_MS));
}

TASK_TEST(an_error_keeps_its_kind_code_and_text)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    AUTO(error_drop) Error *err = echo(&bench, "fail", " 100%41\n\xc3\xa4 ", PATIENT_MS);
    assert_true(error_is(err, ERR_CONFLICT));
    assert_int_equal(err->code, GRPC_NOT_FOUND);
    assert_string_equal(err->message, " 100%41\n\xc3\xa4 ");

    AUTO_FREE char *middle = filler(MIB);
    AUTO_FREE char *endless = text_printf("%s the cause", middle);
    assert_error(echo(&bench, "fail", endless, PATIENT_MS), ERR_CONFLICT, "x the cause");
    json_t *reply = NULL;
    assert_error(grpc_call(bench.client, &ABSENT, NULL, PATIENT_MS, &reply), ERR_INVALID, "unknown method");
}

TASK_TEST(a_deadline_or_a_dropped_call_cancels_the_handler)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    GrpcCall *call = start_hanging(&bench);
    grpc_call_drop(&call);
    wait_for_count(&bench.cancelled, 1);
    assert_error(echo(&bench, "hang", "", 300), ERR_TIMEOUT, "deadline exceeded");
    wait_for_count(&bench.cancelled, bench.hanging);
}

TASK_TEST(a_slow_reader_holds_up_its_own_sender_alone)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    AUTO_FREE char *value = filler(64 * KIB);
    json_auto_t *hang = pair("hang", ""), *chunk = pair("", value), *reply = NULL;
    assert_ok(echo(&bench, "", "", PATIENT_MS));

    AUTO(grpc_call_drop) GrpcCall *stuck = NULL;
    assert_ok(grpc_open(bench.client, &SUM, 500, &stuck));
    Error *err = grpc_send(stuck, hang);
    size_t sent = 0;
    for (; !err && sent < 100; sent++)
        err = grpc_send(stuck, chunk);
    assert_error(err, ERR_TIMEOUT, "deadline");
    assert_in_range(sent, 0, 12);

    AUTO(grpc_call_drop) GrpcCall *flowing = NULL;
    assert_ok(grpc_open(bench.client, &SUM, PATIENT_MS, &flowing));
    for (int i = 0; i < 300; i++)
        assert_ok(grpc_send(flowing, chunk));
    assert_ok(grpc_finish(flowing, &reply));
    assert_json(reply, "{'value':'19660800'}");
}

TASK_TEST(an_early_answer_stops_the_sender)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    AUTO_FREE char *value = filler(64 * KIB);
    json_auto_t *refused = pair("fail", "enough"), *chunk = pair("", value);
    AUTO(grpc_call_drop) GrpcCall *call = NULL;
    assert_ok(grpc_open(bench.client, &SUM, PATIENT_MS, &call));
    Error *err = grpc_send(call, refused);
    while (!err)
        err = grpc_send(call, chunk);
    assert_error(err, ERR_CONFLICT, "enough");
}

TASK_TEST(the_client_survives_a_restart)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    AUTO(grpc_call_drop) GrpcCall *call = start_hanging(&bench);
    grpc_server_drop(&bench.server);
    json_t *reply = NULL;
    assert_error(grpc_finish(call, &reply), ERR_UNAVAILABLE, "");
    assert_error(echo(&bench, "", "", PATIENT_MS), ERR_UNAVAILABLE, "connecting to unix:");
    bench_listen(&bench, NULL);
    assert_ok(echo(&bench, "", "back", PATIENT_MS));
}

static void drain(void *user)
{
    grpc_drain(((Bench *)user)->server, PATIENT_MS);
}

TASK_TEST(draining_answers_the_calls_under_way)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    AUTO(grpc_call_drop) GrpcCall *call = start_hanging(&bench);
    AUTO(task_drop) Task *draining = task_start(drain, &bench);
    assert_ok(task_sleep(20));
    assert_false(task_is_finished(draining));
    signal_wake_all(&bench.release);
    json_auto_t *reply = NULL;
    assert_ok(grpc_finish(call, &reply));
    assert_json(reply, "{'value':'late'}");
    while (!task_is_finished(draining))
        assert_ok(task_sleep(1));
}

TASK_TEST(a_server_that_never_speaks_is_unavailable_not_slow)
{
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, NULL, NULL);
    grpc_server_drop(&bench.server);
    AUTO(fd_drop) int mute = -1;
    assert_ok(socket_listen(bench.address, &mute));
    assert_error(echo(&bench, "", "", 200), ERR_UNAVAILABLE, "");
}

TASK_TEST(tls_verifies_only_when_asked)
{
    AUTO(tls_drop) SSL_CTX *server = NULL;
    AUTO(tls_drop) SSL_CTX *trusting = NULL;
    AUTO(tls_drop) SSL_CTX *strict = NULL;
    assert_ok(tls_server_new(&(TlsServerOptions){0}, &server));
    assert_ok(tls_client_new(&(TlsClientOptions){.http2 = true}, &trusting));
    assert_ok(tls_client_new(&(TlsClientOptions){.verify = true, .ca_files = &(StrList){0}, .http2 = true}, &strict));
    AUTO(bench_drop) Bench bench = {0};
    bench_start(&bench, server, trusting);
    AUTO_FREE char *value = filler(MIB);
    assert_ok(echo(&bench, "", value, PATIENT_MS));
    grpc_client_drop(&bench.client);
    bench.client = grpc_client_new(bench.address, strict);
    assert_error(echo(&bench, "", "", PATIENT_MS), ERR_UNAVAILABLE, "self-signed");
}

int main(void)
{
    setenv("ARGOCD_GRPC_MAX_SIZE_MB", "2", 1);
    error_discard(log_configure("warn", "text"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_of_any_size_up_to_the_limit_pass),
        cmocka_unit_test(an_error_keeps_its_kind_code_and_text),
        cmocka_unit_test(a_deadline_or_a_dropped_call_cancels_the_handler),
        cmocka_unit_test(a_slow_reader_holds_up_its_own_sender_alone),
        cmocka_unit_test(an_early_answer_stops_the_sender),
        cmocka_unit_test(the_client_survives_a_restart),
        cmocka_unit_test(draining_answers_the_calls_under_way),
        cmocka_unit_test(a_server_that_never_speaks_is_unavailable_not_slow),
        cmocka_unit_test(tls_verifies_only_when_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
