/* Runs the unit tests: what is too fine-grained, or too often repeated, for the command line. */
#include "unit.h"

#include "io/file.h"

#include <stdio.h>

static osc_arena arena;
static const char *folder;

const char *unit_write(const char *name, osc_str bytes)
{
    osc_error err;
    const char *path = osc_arena_printf(&arena, "%s/%s", folder, name);
    assert_int_equal(osc_folder_make(osc_folder_of(&arena, path), &err), OSC_OK);
    remove(path);
    FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(bytes.at, 1, bytes.len, file), bytes.len);
    fclose(file);
    return path;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_profile_cut_at_every_byte),
        cmocka_unit_test(test_profile_damaged_at_every_byte),
        cmocka_unit_test(test_qnn_cut_and_damaged_at_every_byte),
        cmocka_unit_test(test_model_cut_and_damaged_at_every_byte),
        cmocka_unit_test(test_npy_cut_and_damaged_at_every_byte),
        cmocka_unit_test(test_json_numbers),
        cmocka_unit_test(test_json_containers_at_every_alignment),
        cmocka_unit_test(test_every_half_survives),
        cmocka_unit_test(test_cgroup_limits),
        cmocka_unit_test(test_processor_names),
        cmocka_unit_test(test_drift_is_not_the_profilers_cost),
        cmocka_unit_test(test_a_shared_core_and_a_change_of_speed_are_named),
        cmocka_unit_test(test_real_items_are_repeated_along_each_inputs_batch),
        cmocka_unit_test(test_settings_follow_the_provider_and_the_release),
        cmocka_unit_test(test_module_roles),
        cmocka_unit_test(test_versions_order_as_in_glibc),
        cmocka_unit_test(test_text_is_found_as_by_memmem),
        cmocka_unit_test(test_only_one_file_wins_a_name),
        cmocka_unit_test(test_one_outlier_counts_in_the_kl_but_not_in_its_margin),
        cmocka_unit_test(test_levels_that_are_no_faster_are_dropped),
        cmocka_unit_test(test_each_start_of_the_upgrades_is_the_fastest_for_its_loss),
    };
    osc_error err;
    if (osc_folder_make_temporary(&arena, NULL, &folder, &err) != OSC_OK)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    osc_folder_remove(folder);
    osc_arena_free(&arena);
    return failed;
}
