/* Small parts with many cases. */
#include "unit.h"

#include "diagnose/groups.h"
#include "io/file.h"
#include "io/json/scan.h"
#include "os/machine.h"

#include <math.h>

void test_json_numbers(void **state)
{
    static const struct {
        const char *text;
        int64_t ns;
    } good[] = {{"12", 12000},
                {"-1.5", -1500},
                {"0.0004", 0},
                {"0.0005", 1},
                {"1.25e3", 1250000},
                {"25E-1", 2500},
                {"0e999", 0},
                {"7.000000000000000000001", 7000},
                {"1766650000000000.125", INT64_C(1766650000000000125)}};
    static const char *const bad[] = {"",      "-",   "null", "1e",
                                      "1.2.3", "1,5", "1e30", "99999999999999999999"};
    int64_t ns;
    for (size_t i = 0; i < OSC_COUNT_OF(good); i++) {
        assert_true(osc_json_number(osc_str_of(good[i].text), 3, &ns));
        assert_int_equal(ns, good[i].ns);
    }
    for (size_t i = 0; i < OSC_COUNT_OF(bad); i++)
        assert_false(osc_json_number(osc_str_of(bad[i]), 3, &ns));
}

void test_json_containers_at_every_alignment(void **state)
{
    static const char body[] =
        "\"a]\\\"}\":[{\"b\\\\\":\"[[[[[[[[[[[[[[[[[[\"},[]],\"\":\"\\\\\\\"\"}";
    for (size_t shift = 0; shift < 32; shift++) {
        char text[sizeof body + 40 + OSC_JSON_PADDING] = "{";
        memset(text + 1, ' ', shift);
        memcpy(text + 1 + shift, body, sizeof body - 1);
        text[shift + sizeof body] = '}';
        const char *at = text;
        assert_int_equal(osc_json_skip_container(&at, 0), OSC_JSON_OK);
        assert_int_equal(at - text, shift + sizeof body);
    }
}

void test_every_half_survives(void **state)
{
    assert_true(osc_element_get(OSC_FLOAT16, &(uint16_t){0xc100}, 0) == -2.5);
    for (uint32_t i = 0; i <= UINT16_MAX; i++) {
        uint16_t bits = (uint16_t)i, again;
        double value = osc_element_get(OSC_FLOAT16, &bits, 0);
        osc_element_set(OSC_FLOAT16, &again, 0, value);
        assert_int_equal(again, isnan(value) ? (bits & 0x8000) | 0x7e00 : bits);
    }
}

void test_cgroup_limits(void **state)
{
    osc_arena arena = {0};
    unit_write("v2/proc/self/cgroup", OSC_STR("0::/pod/app\n"));
    unit_write("v2/sys/fs/cgroup/pod/cpu.max", OSC_STR("150000 100000\n"));
    unit_write("v2/sys/fs/cgroup/pod/app/cpu.max", OSC_STR("max 100000\n"));
    unit_write("v2/sys/fs/cgroup/pod/app/memory.max", OSC_STR("1048576\n"));
    osc_machine v2 = osc_machine_detect(osc_folder_of(&arena, unit_write("v2/root", OSC_STR(""))));
    assert_true(v2.quota_cpus == 1.5);
    assert_int_equal(v2.memory_bytes, 1048576);

    unit_write("v1/proc/self/cgroup", OSC_STR("4:cpuset:/x\n3:cpu,cpuacct:/job\n"));
    unit_write("v1/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", OSC_STR("50000\n"));
    unit_write("v1/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", OSC_STR("100000\n"));
    assert_true(
        osc_machine_detect(osc_folder_of(&arena, unit_write("v1/root", OSC_STR("")))).quota_cpus ==
        0.5);
    assert_true(
        isnan(osc_machine_detect(osc_folder_of(&arena, unit_write("none/root", OSC_STR(""))))
                  .quota_cpus));
    osc_arena_free(&arena);
}

void test_processor_names(void **state)
{
    static const char *const cases[][2] = {
        {"model\t\t: 17\nmodel name\t: AMD EPYC\n", "AMD EPYC"},
        {"CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n", "Arm Neoverse N1"},
        {"CPU implementer\t: 0x61\nCPU part\t: 0x022\n", "Arm core 0x022 of designer 0x61"},
    };
    osc_arena arena = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(cases); i++) {
        unit_write("cpu/proc/cpuinfo", osc_str_of(cases[i][0]));
        const char *root = osc_folder_of(&arena, unit_write("cpu/root", OSC_STR("")));
        osc_machine machine = osc_machine_detect(root);
        assert_string_equal(machine.cpu_name, cases[i][1]);
    }
    osc_arena_free(&arena);
}

void test_module_roles(void **state)
{
    static const char *const cases[][2] = {
        {"/model/layers.12/mlp/down_proj/MatMul", "model.layers.*.mlp.down_proj"},
        {"/layers.0/norm/Mul_1/SimplifiedLayerNormFusion/", "layers.*.norm"},
        {"/layer1/layer1.0/conv1/Conv", "layer1.*.conv1"},
        {"/encoder/layer.3/output/LayerNorm/Sub", "encoder.layer.*.output.LayerNorm"},
        {"/blocks/0/attn/Softmax", "blocks.*.attn"},
        {"model.layers.7.attn.q_proj.MatMul", "model.layers.*.attn.q_proj"},
        {"/Add", ""},
        {"node_matmul_8/MatMulScaleFusion/", ""},
        {"MatMul_17", ""},
        {"", ""},
    };
    osc_arena arena = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(cases); i++)
        assert_string_equal(osc_module_of(&arena, cases[i][0]), cases[i][1]);
    osc_arena_free(&arena);
}
