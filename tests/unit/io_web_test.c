#include <netinet/in.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "io/http.h"
#include "io/socket.h"
#include "io/web.h"
#include "unit/check.h"

static int free_port(void)
{
    AUTO(fd_drop) int fd = -1;
    struct sockaddr_in bound = {0};
    assert_ok(socket_listen("127.0.0.1:0", &fd));
    assert_int_equal(getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}), 0);
    return ntohs(bound.sin_port);
}

static bool has_ipv6(void)
{
    AUTO(fd_drop) int fd = -1;
    return !error_discard(socket_listen("[::1]:0", &fd));
}

static void serve_name(void *user, const char *query, WebReply *reply)
{
    (void)user;
    AUTO_FREE char *name = web_parameter(query, "name");
    buf_add(&reply->body, name);
}

static void assert_answers(const char *host, int port)
{
    AUTO(http_client_drop) HttpClient *client = http_client_new();
    AUTO(http_response_drop) HttpResponse response = {0};
    AUTO_FREE char *url = text_printf("http://%s:%d/name?name=a%%20b", host, port);
    assert_ok(http_send(client, &(HttpRequest){.url = url, .proxy = ""}, &response));
    assert_string_equal(buf_text(&response.body), "a b");
}

/* In an IPv6 cluster, the kubelet's probes come to the pod's IPv6 address. */
TASK_TEST(each_host_is_served_in_its_families)
{
    static const struct {
        const char *host;
        bool ipv4, ipv6;
    } cases[] = {{"0.0.0.0", true, true}, {"", true, true}, {"127.0.0.1", true, false}, {"::1", false, true}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        if (!cases[i].ipv4 && !has_ipv6())
            continue;
        int port = free_port();
        AUTO(web_drop) Web *web = NULL;
        assert_ok(web_listen(cases[i].host, port, &web));
        web_route(web, "/name", serve_name, NULL);
        if (cases[i].ipv4)
            assert_answers("127.0.0.1", port);
        if (cases[i].ipv6 && has_ipv6())
            assert_answers("[::1]", port);
    }
}

TASK_TEST(a_port_in_use_is_named)
{
    int port = free_port();
    AUTO(web_drop) Web *first = NULL;
    AUTO(web_drop) Web *second = NULL;
    AUTO_FREE char *message = text_printf("listening on 127.0.0.1:%d: bind: Address already in use", port);
    assert_ok(web_listen("127.0.0.1", port, &first));
    assert_error(web_listen("127.0.0.1", port, &second), ERR_FAILED, message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_host_is_served_in_its_families),
        cmocka_unit_test(a_port_in_use_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
