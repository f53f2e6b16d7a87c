/* What the unit tests share. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include "base/text.h"

#include <setjmp.h>

#include <cmocka.h>

/* Writes a file below the tests' temporary folder, and gives its path. */
const char *unit_write(const char *name, osc_str bytes);

void test_profile_cut_at_every_byte(void **state);
void test_profile_damaged_at_every_byte(void **state);
void test_qnn_cut_and_damaged_at_every_byte(void **state);
void test_model_cut_and_damaged_at_every_byte(void **state);
void test_npy_cut_and_damaged_at_every_byte(void **state);
void test_json_numbers(void **state);
void test_json_containers_at_every_alignment(void **state);
void test_every_half_survives(void **state);
void test_cgroup_limits(void **state);
void test_processor_names(void **state);
void test_drift_is_not_the_profilers_cost(void **state);
void test_a_shared_core_and_a_change_of_speed_are_named(void **state);
void test_real_items_are_repeated_along_each_inputs_batch(void **state);
void test_settings_follow_the_provider_and_the_release(void **state);
void test_module_roles(void **state);
void test_versions_order_as_in_glibc(void **state);
void test_text_is_found_as_by_memmem(void **state);
void test_only_one_file_wins_a_name(void **state);
void test_one_outlier_counts_in_the_kl_but_not_in_its_margin(void **state);
void test_levels_that_are_no_faster_are_dropped(void **state);
void test_each_start_of_the_upgrades_is_the_fastest_for_its_loss(void **state);

#endif
