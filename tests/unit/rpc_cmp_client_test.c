#include "base/fs.h"
#include "io/socket.h"
#include "rpc/cmp_client.h"
#include "rpc/methods.h"
#include "unit/check.h"

static Error *serve_configuration(void *discovers, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)call, (void)request;
    doc_set_take(reply, "isDiscoveryConfigured", json_boolean(*(bool *)discovers));
    return NULL;
}

typedef enum { SOCKET_GONE, SOCKET_REFUSES } Absence;

/* Has a client see the plugin "tool", and speak to it if greeted, before it goes away. */
static CmpClient *client_of_absent_sidecar(const char *dir, bool discovers, bool greeted, Absence absence)
{
    static const GrpcRoute routes[] = {{&RPC_CMP_CONFIGURATION, serve_configuration}, {0}};
    AUTO_FREE char *address = text_printf("unix:%s/tool.sock", dir);
    GrpcServer *sidecar = NULL;
    assert_ok(grpc_listen(address, NULL, &sidecar));
    grpc_serve(sidecar, routes, &discovers);
    CmpClient *client = cmp_client_new(&(CmpClientOptions){.socket_dir = dir, .temp_dir = dir});
    const PluginProvider *plugins = cmp_client_provider(client);
    if (greeted)
        json_decref(plugins->queues(plugins->self));
    AUTO_FREE char *before = plugins->fingerprint(plugins->self, "tool");
    grpc_server_drop(&sidecar);
    AUTO_FREE char *after = plugins->fingerprint(plugins->self, "tool");
    assert_string_equal(after, greeted ? before : "");
    if (absence == SOCKET_REFUSES) {
        AUTO(fd_drop) int fd = -1;
        assert_ok(socket_listen(address, &fd));
    }
    return client;
}

TASK_TEST(a_sidecar_that_is_away_is_an_outage_for_those_who_may_need_it)
{
    static const struct {
        Absence absence;
        bool discovers, greeted, stops_discovery;
    } cases[] = {
        {SOCKET_GONE, true, true, true},   {SOCKET_GONE, true, false, true},   {SOCKET_GONE, false, true, false},
        {SOCKET_GONE, false, false, true}, {SOCKET_REFUSES, true, true, true}, {SOCKET_REFUSES, false, true, true},
    };
    for (size_t round = 0; round < 2 * COUNT(cases); round++) {
        size_t i = round / 2;
        AUTO(temp_dir_drop) char *dir = NULL;
        assert_ok(temp_dir_new(temp_root(), "sockets", &dir));
        AUTO(cmp_client_drop)
        CmpClient *client = client_of_absent_sidecar(dir, cases[i].discovers, cases[i].greeted, cases[i].absence);
        /* The same holds for a repo-server that has restarted since. */
        if (round % 2) {
            cmp_client_drop(&client);
            client = cmp_client_new(&(CmpClientOptions){.socket_dir = dir, .temp_dir = dir});
        }
        const PluginProvider *plugins = cmp_client_provider(client);
        json_auto_t *names = NULL;
        assert_ok(plugins->list(plugins->self, &names));
        assert_json(names, "['tool']");

        PluginCall call = {.dir = dir};
        AUTO_FREE char *found = NULL;
        assert_error(plugins->detect(plugins->self, "tool", &call, &found), ERR_UNAVAILABLE, "plugin tool");
        Error *err = plugins->detect(plugins->self, "", &call, &found);
        if (cases[i].stops_discovery)
            assert_error(err, ERR_UNAVAILABLE, "plugin tool");
        else
            assert_ok(err);
        assert_null(found);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sidecar_that_is_away_is_an_outage_for_those_who_may_need_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
