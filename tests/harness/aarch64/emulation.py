"""A pytest plugin that skips, with the reason, the tests that qemu-user cannot run."""

import pytest

NO_POPULATE = "qemu-user reports success for MADV_POPULATE_WRITE and reserves nothing"
NO_DONTFORK = "qemu-user reports success for MADV_DONTFORK, and a child keeps the mapping and its lock"
CAPPED = "its cap on the daemon's memory leaves no room for qemu itself"
MEASURES_MEMORY = "it would measure qemu's memory too"
NATIVE = "it uses this machine's compilers, so nothing would be emulated"

# By the name of a test, or of its file.
REASONS = {
    "test_no_room_in_shm_is_an_error_and_never_a_signal": NO_POPULATE,
    "test_adding_and_removing_leaves_memory_flat": NO_POPULATE,
    "test_a_thousand_series_and_one_thread_take_under_2_mib": NO_POPULATE,
    "test_room.py": NO_POPULATE,
    "test_what_a_sandbox_lacks_is_named": "qemu-user refuses seccomp filters",
    "test_a_host_may_daemonise_and_close_every_descriptor": NO_DONTFORK,
    "test_recording_makes_no_system_call_allocates_nothing_and_leaves_errno_alone": "qemu-user refuses seccomp filters",
    "test_opening_leaves_no_thread_handler_or_descriptor": "qemu-user has a thread of its own in the process",
    "test_the_default_limit_of_producers_can_be_reached": CAPPED,
    "test_a_producer_that_keeps_rewriting_its_dictionary_starves_nobody": CAPPED,
    "test_registering_fits_the_smallest_stack": "qemu-user can deadlock in a child forked just as a thread ends",
    "test_the_first_record_survives_a_sandbox_that_was_set_up_after_the_open": "qemu-user refuses seccomp filters",
    "test_20000_ended_histograms_take_little_memory_and_nobodys_quantiles": MEASURES_MEMORY,
    "test_a_million_entries_cost_bounded_turns_and_memory": MEASURES_MEMORY,
    "test_the_file_stays_until_all_of_it_is_loaded": MEASURES_MEMORY,
    "test_a_huge_snapshot_comes_piece_by_piece_while_draining_goes_on": MEASURES_MEMORY,
    "test_header.py": NATIVE,
    "test_its_unit_tests_and_examples_pass": NATIVE,
    "test_the_whole_engine_model_in_rust": NATIVE,
    "test_with_little_room_it_runs_on_and_leaves_the_host_its_share": NO_POPULATE,
    "test_series_stop_at_the_hosts_share_and_come_when_there_is_room_again": NO_POPULATE,
}


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := REASONS.get(item.originalname) or REASONS.get(item.path.name):
            item.add_marker(pytest.mark.skip(reason=reason))
