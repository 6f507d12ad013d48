#include "base/error.h"
#include "tests/support/test.h"

static void prefix_keeps_status_and_cause(void **state) {
    (void)state;
    pen_error err;
    assert_int_equal(pen_fail(&err, PEN_ERR_RANGE, "%d bytes", 7), PEN_ERR_RANGE);
    pen_error_prefix(&err, "tile (%d,%d)", 1, 2);
    assert_int_equal(err.status, PEN_ERR_RANGE);
    assert_string_equal(err.message, "tile (1,2): 7 bytes");
}

static void long_message_is_cut(void **state) {
    (void)state;
    pen_error err;
    pen_error_set(&err, PEN_ERR_IO, "%9000d", 1);
    assert_int_equal(strlen(err.message), sizeof err.message - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prefix_keeps_status_and_cause),
        cmocka_unit_test(long_message_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
