/* Changing the size of a batch of real inputs. */
#include "unit.h"

#include "model/inputs/batch.h"

static osc_port port(const char *name, osc_shape shape)
{
    return (osc_port){.name = name, .shape = shape};
}

void test_real_items_are_repeated_along_each_inputs_batch(void **state)
{
    static const uint8_t rows[] = {1, 2, 3, 4}, layers[] = {1, 2, 3, 4};
    osc_port ports[] = {port("x", (osc_shape){OSC_UINT8, 2, (int64_t[]){-1, 2}}),
                        port("state", (osc_shape){OSC_UINT8, 3, (int64_t[]){2, -1, 1}}),
                        port("text", (osc_shape){OSC_STRING, 1, (int64_t[]){-1}}),
                        port("scales", (osc_shape){OSC_UINT8, 1, (int64_t[]){2}})};
    osc_feed given[] = {
        {.name = "x", .shape = {OSC_UINT8, 2, (int64_t[]){2, 2}}, .data = {(const char *)rows, 4}},
        {.name = "state",
         .shape = {OSC_UINT8, 3, (int64_t[]){2, 2, 1}},
         .data = {(const char *)layers, 4}},
        {.name = "text", .shape = {OSC_STRING, 1, (int64_t[]){2}}, .data = {"ab\0c", 5}},
        {.name = "scales", .shape = ports[3].shape, .fill = OSC_FILL_CONSTANT}};
    osc_ports inputs = {.at = ports, .len = 4};
    osc_feeds feeds = {.at = given, .len = 4}, out;
    osc_arena arena = {0};
    osc_error err;
    osc_input_batch batch = osc_batch_find(&arena, NULL, &inputs, &feeds);
    assert_int_equal(batch.items, 2);
    assert_string_equal(batch.name, "x:0");

    assert_int_equal(osc_batch_resize(&arena, &batch, &feeds, 3, &out, &err), OSC_OK);
    assert_true(osc_str_equal(out.at[0].data, OSC_STR("\1\2\3\4\1\2")));
    assert_true(osc_str_equal(out.at[1].data, OSC_STR("\1\2\1\3\4\3")));
    assert_true(osc_str_equal(out.at[2].data, OSC_STR("ab\0c\0ab\0")));
    assert_int_equal(out.at[3].shape.dims[0], 2);
    assert_int_equal(osc_batch_resize(&arena, &batch, &feeds, 1, &out, &err), OSC_OK);
    assert_true(osc_str_equal(out.at[1].data, OSC_STR("\1\3")));

    ports[0].shape.dims[0] = 2;
    batch = osc_batch_find(&arena, NULL, &inputs, &feeds);
    assert_null(batch.name);
    assert_int_equal(osc_batch_resize(&arena, &batch, &feeds, 3, &out, &err), OSC_BAD_INPUT);
    osc_arena_free(&arena);
}
