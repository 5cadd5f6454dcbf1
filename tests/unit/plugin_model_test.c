#include "model/plugin.h"

#include "unit/check.h"

#define HEAD "kind: ConfigManagementPlugin\nmetadata: {name: p}\n"
#define WITH(fields) HEAD "spec: {generate: {command: [run]}, " fields "}"
#define LIMITS(fields) WITH("resources: {" fields "}")

static Plugin *parsed(const char *text)
{
    Plugin *plugin = NULL;
    assert_ok(plugin_parse(str_of(text), &plugin));
    return plugin;
}

static void argo_cds_fields_are_read_leniently(void **state)
{
    (void)state;
    AUTO(plugin_drop)
    Plugin *plugin = parsed(
        HEAD "Spec: {version: 2, lockRepo: true, init: {command: [sleep], args: [1]}, generate: {Command: [a, b]},"
             "discover: {filename: '*.x', find: {glob: '**/y'}}, preserveFileMode: yes,"
             "parameters: {static: [{name: m, collectiontype: map, map: {k: 1}, extra: 1}]}}");
    assert_string_equal(plugin->name, "p-2");
    assert_json(plugin->init, "['sleep', '1']");
    assert_json(plugin->generate, "['a', 'b']");
    assert_string_equal(plugin->discover_file_name, "*.x");
    assert_null(plugin->discover_glob);
    assert_true(plugin->preserve_file_mode && !plugin->provide_git_creds && !plugin->has_resources);
    assert_json(plugin->static_parameters, "[{'name': 'm', 'collectionType': 'map', 'map': {'k': '1'}}]");
    assert_int_equal(plugin->ignored.len, 1);
    assert_string_equal(plugin->ignored.items[0], "spec.lockRepo");
}

static void a_bad_file_names_the_field_and_the_cure(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "not a plugin"},
        {"kind: Deployment", "kind: \"Deployment\" is not ConfigManagementPlugin"},
        {"kind: ConfigManagementPlugin", "metadata.name is missing"},
        {WITH("version: a/b"), "spec.version: \"a/b\" is not fit to name a socket"},
        {WITH("version: '1 '"), "outer spaces"},
        {HEAD "spec: {generate: {args: [x]}}", "spec.generate.command is missing"},
        {HEAD "spec: {generate: {command: run it}}", "spec.generate.command: \"run it\" is not a list"},
        {WITH("resoures: {}"), "spec.resoures is not a known field: did you mean spec.resources?"},
        {WITH("init: {command: [a], memory_limit: 1Gi}"), "spec.init.memory_limit is misplaced"},
        {WITH("jobs: {}"), "did you mean spec.job?"},
        {WITH("memory_limit: 1Gi"), "spec.memory_limit is misplaced"},
        {WITH("") "\nresources: {}", "did you mean spec.resources?"},
        {WITH("discover: {fileName: '[a'}"), "is not a valid glob"},
        {LIMITS("memoryLimit: 1Gi"), "spec.resources.memoryLimit is not a known field: did you mean memory_limit?"},
        {LIMITS("memory: 1Gi"), "did you mean memory_limit?"},
        {LIMITS("memory_limit: 100m"), "memory_limit: \"100m\" is in thousandths of a byte: write 100Mi"},
        {LIMITS("memory_limit: 100"), "\"100\" is less than 1Mi (a bare number counts bytes): write 100Mi"},
        {LIMITS("memory_limit: 100MB"), "\"100MB\" is not a Kubernetes quantity: write 100Mi"},
        {LIMITS("memory_limit: 2 gb"), "write 2Gi"},
        {LIMITS("memory_limit: -1Gi"), "\"-1Gi\" is negative: write it like 512Mi"},
        {LIMITS("memory_limit: 0"), "is zero"},
        {LIMITS("memory_limit: "), "\"null\" is not a Kubernetes quantity"},
        {LIMITS("memory_limit: 5Ei"), "more than any machine has"},
        {LIMITS("cpu_limit: 500Mi"), "cpu_limit: \"500Mi\" is more than any machine has: write it like 500m"},
        {LIMITS("cpu_limit: 0.0001"), "finer than 1m"},
        {LIMITS("memory_limit: 1Gi, max_memory_limit: 512Mi"), "1Gi is above the plugin's max_memory_limit"},
        {LIMITS("min_memory_limit: 1Gi, max_memory_limit: 512Mi"), "512Mi is below the plugin's min_memory_limit"},
        {LIMITS("gpu_limit: 1"), "applies to Jobs only"},
        {LIMITS("parallelism: 0"), "parallelism: 0 is not a whole number from 1"},
        {LIMITS("timeout: 600"), "timeout: 600 is not a duration with a unit"},
        {WITH("job: null"), "spec.job is empty"},
        {WITH("job: {}"), "spec.job.image is missing"},
        {WITH("job: {image: i, nodeselector: {}}"), "did you mean nodeSelector?"},
        {WITH("job: {image: i, env: {A: b}}"), "spec.job.env: {\"A\":\"b\"} is not a list"},
        {WITH("job: {image: i}, resources: {gpu_limit: 0.5}"), "is not a whole number"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(plugin_drop) Plugin *plugin = NULL;
        assert_error(plugin_parse(str_of(cases[i][0]), &plugin), ERR_INVALID, cases[i][1]);
    }
}

static void the_instance_overrides_within_the_bounds(void **state)
{
    (void)state;
    static const struct {
        const char *plugin, *value;
        int64_t mebibytes;
        const char *error;
    } cases[] = {
        {LIMITS("memory_limit: 512Mi"), "'string': '100Mi'", 100},
        {LIMITS("memory_limit: 512Mi"), "'string': ' 1Gi '", 1024},
        {LIMITS("memory_limit: 512Mi"), "'string': ''", 512},
        {LIMITS("parallelism: 1"), "'string': ''", 0},
        {WITH(""), "'string': 'the plugins own business'", 0},
        {WITH("job: {image: i}"), "'string': ''", 512},
        {WITH("job: {image: i}, resources: {max_memory_limit: 256Mi}"), "'string': ''", 256},
        {LIMITS("min_memory_limit: 64Mi"), "'string': '64Mi'", 64},
        {LIMITS("min_memory_limit: 64Mi"), "'string': '63Mi'", 0, "parameter memory_limit: 63Mi is below"},
        {LIMITS("max_memory_limit: 1Gi"), "'string': '1025Mi'", 0, "use 1Gi or less"},
        {LIMITS("max_memory_limit: 1Gi"), "'array': ['1Gi']", 0, "give it as `string`"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(plugin_drop) Plugin *plugin = parsed(cases[i].plugin);
        AUTO_FREE char *text = text_printf("[{'name': 'memory_limit', %s}]", cases[i].value);
        json_auto_t *parameters = test_json(text);
        PluginLimits limits = {0};
        Error *err = plugin_limits_resolve(plugin, parameters, &limits);
        if (cases[i].error)
            assert_error(err, ERR_INVALID, cases[i].error);
        else
            assert_ok(err);
        assert_int_equal(limits.of[PLUGIN_MEMORY], cases[i].mebibytes << 20);
    }
}

static void limits_are_announced_only_where_they_are_reserved(void **state)
{
    (void)state;
    AUTO(plugin_drop)
    Plugin *plain = parsed(WITH("")), *job = parsed(WITH("job: {image: i}, resources: {max_cpu_limit: 2}"));
    json_auto_t *announced = json_array();
    plugin_announce(plain, announced);
    assert_json(announced, "[]");
    plugin_announce(job, announced);
    assert_int_equal(json_array_size(announced), 4);
    assert_string_equal(doc_str(json_array_get(announced, 0), "string"), "512Mi");
    assert_non_null(strstr(doc_str(json_array_get(announced, 1), "tooltip"), "At most 2."));
}

static void a_slip_in_any_block_is_reported(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {WITH("init: {comand: [a]}"), "spec.init.comand"},
        {WITH("discover: {find: {globs: '*.x'}}"), "spec.discover.find.globs"},
        {WITH("parameters: {statics: []}"), "spec.parameters.statics"},
        {WITH("parameters: {dynamic: {command: [a], arg: [b]}}"), "spec.parameters.dynamic.arg"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(plugin_drop) Plugin *plugin = parsed(cases[i][0]);
        assert_int_equal(plugin->ignored.len, 1);
        assert_string_equal(plugin->ignored.items[0], cases[i][1]);
    }
}

static void measured_memory_is_rounded_up(void **state)
{
    (void)state;
    assert_string_equal(plugin_memory_text(0).text, "0");
    assert_string_equal(plugin_memory_text(1).text, "1Mi");
    assert_string_equal(plugin_memory_text(100 * MIB).text, "100Mi");
    assert_string_equal(plugin_memory_text(INT64_MAX).text, "8Ei");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(argo_cds_fields_are_read_leniently),
        cmocka_unit_test(a_bad_file_names_the_field_and_the_cure),
        cmocka_unit_test(the_instance_overrides_within_the_bounds),
        cmocka_unit_test(limits_are_announced_only_where_they_are_reserved),
        cmocka_unit_test(a_slip_in_any_block_is_reported),
        cmocka_unit_test(measured_memory_is_rounded_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
