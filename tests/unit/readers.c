/* Every reader, on a small input that is cut or damaged at every byte. */
#include "unit.h"

#include "model/inputs/numpy.h"
#include "model/onnx/model.h"
#include "trace/import/profile.h"
#include "trace/timeline/timeline.h"

#include <stdlib.h>

#define HEAD(cat, dur, ts)                                                      \
    "{\"cat\" : \"" cat "\",\"pid\" :1,\"tid\" :1,\"dur\" :" dur ",\"ts\" :" ts \
    ",\"ph\" : \"X\",\"name\" :\""

static const char profile[] = "[\n" HEAD(
    "Node", "5",
    "11") "a\"b_kernel_time\",\"args\" : {\"op_name\" : \"Sin\","
          "\"input_type_shape\" : [{\"float\":[2,3]},{\"int64\":[]}],\"mem_in_use_peak\" : "
          "\"9\"}},\n" HEAD("Node", "20",
                            "10") "loop_kernel_time\",\"args\" : {\"op_name\" : "
                                  "\"Loop\"}},\n" HEAD("Api", "2",
                                                       "0") "loop&Loop&Copy\",\"args\" : "
                                                            "{\"cache_key\" : "
                                                            "\"Copy:1\"}},\n" HEAD("Session", "30",
                                                                                   "9") "model_"
                                                                                        "run\","
                                                                                        "\"args\" "
                                                                                        ": {}}\n]";

static const char damage[] = "\0\"\\{}[],-\xff\x80 9";

/* Reads and analyses. `*trace` is for the caller to close. */
static osc_status read_profile(osc_str bytes, osc_trace **trace)
{
    osc_error err;
    osc_timeline *timeline = NULL;
    *trace = osc_trace_create();
    osc_status status =
        osc_import_profile(*trace, unit_write("p.json", bytes), &(osc_import_options){0}, &err);
    if (status == OSC_OK)
        status = osc_timeline_build(*trace, &(osc_selection){0}, &timeline, &err);
    osc_timeline_close(timeline);
    return status;
}

void test_profile_cut_at_every_byte(void **state)
{
    size_t whole_records = 0;
    for (size_t len = 1; len < sizeof profile; len++) {
        whole_records += profile[len - 1] == '}' && profile[len - 2] == '}';
        osc_trace *trace;
        assert_int_equal(read_profile((osc_str){profile, len}, &trace), OSC_OK);
        assert_int_equal(trace->events.len, whole_records);
        assert_int_equal(osc_trace_is_complete(trace), len == sizeof profile - 1);
        osc_trace_close(trace);
    }
    assert_int_equal(whole_records, 4);
}

void test_profile_damaged_at_every_byte(void **state)
{
    char copy[sizeof profile];
    for (size_t at = 0; at < sizeof profile - 1; at++) {
        for (size_t d = 0; d < sizeof damage - 1; d++) {
            memcpy(copy, profile, sizeof copy);
            copy[at] = damage[d];
            osc_trace *trace;
            /* One bad byte may cost its own record and the one that it runs into. */
            assert_int_equal(read_profile((osc_str){copy, sizeof copy - 1}, &trace), OSC_OK);
            assert_in_range(trace->events.len, 2, 4);
            osc_trace_close(trace);
        }
    }
}

#define QNN_RUN                                                              \
    "0,BACKEND,40,CYCLES,BACKEND,ROOT,Accelerator (execute) time (cycles)\n" \
    "0,NODE,30,CYCLES,BACKEND,SUB-EVENT,/a/Conv_2:OpId_5 (cycles)\n"         \
    "0,BACKEND,20,US,BACKEND,ROOT,Accelerator (execute) time\n"              \
    "0,EXECUTE,125,US,BACKEND,ROOT,QNN (execute) time\n"

static const char qnn_profile[] =
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier\n"
    "0,FINALIZE,900,US,BACKEND,ROOT,QNN (finalize) time\n" QNN_RUN QNN_RUN;

void test_qnn_cut_and_damaged_at_every_byte(void **state)
{
    size_t runs = 0;
    for (size_t len = 1; len < sizeof qnn_profile; len++) {
        osc_str head = {qnn_profile, len};
        runs += osc_str_ends(head, OSC_STR("125,US,BACKEND,ROOT,"));
        osc_trace *trace;
        osc_status status = read_profile(head, &trace);
        assert_true(status == OSC_OK || (status == OSC_BAD_INPUT && !runs));
        assert_int_equal(trace->qnn_runs.len, runs);
        for (size_t r = 0; r < runs; r++) {
            const osc_event *run = &trace->events.at[trace->qnn_runs.at[r].event];
            assert_int_equal(run->dur_ns, 125000);
            assert_int_equal(run[-1].dur_ns, 15000);
        }
        osc_trace_close(trace);

        char damaged[sizeof qnn_profile];
        memcpy(damaged, qnn_profile, sizeof damaged);
        damaged[len - 1] = damage[len % (sizeof damage - 1)];
        status = read_profile((osc_str){damaged, sizeof damaged - 1}, &trace);
        assert_true(status == OSC_OK || status == OSC_BAD_INPUT);
        osc_trace_close(trace);
    }
    assert_int_equal(runs, 2);
}

/* y = Add(x, w), with w an int64[2] initializer. */
static const char model[] = "\x08\x07\x42\x02\x10\x0d\x3a\x2d"
                            "\x0a\x0e\x0a\x01x\x0a\x01w\x12\x01y\x22\x03"
                            "Add"
                            "\x2a\x0b\x08\x02\x10\x07\x3a\x02\x05\x09\x42\x01w"
                            "\x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x07"
                            "\x62\x03\x0a\x01y";

static osc_status read_model(osc_str bytes)
{
    osc_error err;
    osc_model *read;
    osc_status status = osc_model_open(unit_write("m.onnx", bytes), &read, &err);
    osc_model_close(read);
    return status;
}

void test_model_cut_and_damaged_at_every_byte(void **state)
{
    osc_error err;
    osc_model *read;
    assert_int_equal(osc_model_open(unit_write("m.onnx", OSC_STR(model)), &read, &err), OSC_OK);
    assert_int_equal(osc_value_weight(read, read->nodes.at[0].inputs[1])->small[1], 9);
    osc_model_close(read);
    char copy[sizeof model];
    for (size_t at = 0; at < sizeof model - 1; at++) {
        assert_int_equal(read_model((osc_str){model, at}), OSC_BAD_INPUT);
        for (int byte = 0; byte < 256; byte += 5) {
            memcpy(copy, model, sizeof copy);
            copy[at] = (char)byte;
            osc_status status = read_model((osc_str){copy, sizeof copy - 1});
            assert_true(status == OSC_OK || status == OSC_BAD_INPUT);
        }
    }
}

static const char npy[] = "\x93NUMPY\x01\x00\x36\x00"
                          "{'descr': '>i2', 'fortran_order': True, 'shape':(2,2)}"
                          "\x00\x01\x00\x02\x00\x03\x00\x04";

/* On the heap and of the exact size, so that a sanitizer sees any read past the end. */
static osc_status read_npy(osc_str bytes, double *second)
{
    osc_arena arena = {0};
    osc_error err;
    osc_feed feed;
    char *exact = memcpy(malloc(OSC_MAX(bytes.len, 1)), bytes.at, bytes.len);
    osc_status status = osc_import_npy(&arena, "x.npy", (osc_str){exact, bytes.len}, &feed, &err);
    if (status == OSC_OK && second)
        *second = osc_element_get(feed.shape.type, feed.data.at, 1);
    free(exact);
    osc_arena_free(&arena);
    return status;
}

void test_npy_cut_and_damaged_at_every_byte(void **state)
{
    double second = 0;
    assert_int_equal(read_npy(OSC_STR(npy), &second), OSC_OK);
    assert_int_equal(second, 3);
    char copy[sizeof npy];
    for (size_t at = 0; at < sizeof npy - 1; at++) {
        assert_int_equal(read_npy((osc_str){npy, at}, NULL), OSC_BAD_INPUT);
        for (int byte = 0; byte < 256; byte++) {
            memcpy(copy, npy, sizeof copy);
            copy[at] = (char)byte;
            osc_status status = read_npy((osc_str){copy, sizeof copy - 1}, NULL);
            assert_true(status == OSC_OK || status == OSC_BAD_INPUT);
        }
    }
}
