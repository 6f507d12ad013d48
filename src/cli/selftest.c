// penrose selftest
#include "cli/command.h"
#include "cli/selftest_suite.h"

// With no parser of its own, argp hands its input to the first child.
static const struct argp parser = {
    .doc = "Runs each op on a device and on the emulator, and compares their results byte for byte.",
    .children = (const struct argp_child[]){{&cli_device_argp}, {0}}};

pen_status cli_selftest(int argc, char **argv, pen_error *err) {
    const char *device = NULL;
    argp_parse(&parser, argc, argv, 0, NULL, &device);
    return cli_selftest_suite(device, stdout, err);
}
