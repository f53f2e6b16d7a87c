/* What stands in for functions that ISO C lacks. */
#include "unit.h"

#include "base/version.h"
#include "os/file.h"

#include <errno.h>

void test_versions_order_as_in_glibc(void **state)
{
    static const char *const versions[] = {"",       "0.9",    "1",       "1.9.0",     "1.13",
                                           "1.13.1", "1.20.0", "1.20.10", "1.25.0rc1", "1.100"};
    for (size_t i = 0; i < OSC_COUNT_OF(versions); i++) {
        for (size_t k = 0; k < OSC_COUNT_OF(versions); k++) {
            int ours = osc_version_compare(versions[i], versions[k]);
            int theirs = strverscmp(versions[i], versions[k]);
            assert_int_equal((ours > 0) - (ours < 0), (theirs > 0) - (theirs < 0));
        }
    }
}

void test_text_is_found_as_by_memmem(void **state)
{
    static const char text[] = "aabaab\0abc";
    for (size_t len = 0; len < sizeof text; len++)
        for (size_t start = 0; start < sizeof text; start++)
            for (size_t count = 0; start + count < sizeof text; count++)
                assert_ptr_equal(osc_str_find((osc_str){text, len}, (osc_str){text + start, count}),
                                 memmem(text, len, text + start, count));
}

void test_only_one_file_wins_a_name(void **state)
{
    const char *first = unit_write("first", OSC_STR("1")),
               *second = unit_write("second", OSC_STR("22"));
    const char *name = unit_write("name", OSC_STR(""));
    assert_int_equal(osc_file_remove(name), 0);
    assert_int_equal(osc_file_rename_no_replace(first, name), 0);
    assert_int_equal(osc_file_rename_no_replace(second, name), EEXIST);
    assert_int_equal(osc_file_size(first), -1);
    assert_int_equal(osc_file_size(name), 1);
    assert_int_equal(osc_file_size(second), 2);
}
