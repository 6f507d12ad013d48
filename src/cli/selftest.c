// penrose selftest
#include "cli/command.h"
#include "cli/selftest_suite.h"

pen_status cli_selftest(int argc, char **argv, pen_error *err) {
    const char *device = cli_parse_switches(
        argc, argv, "Runs each op on a device and on the emulator, and compares their results byte for byte.",
        (cli_switch[]){{0}});
    return cli_selftest_suite(device, stdout, err);
}
