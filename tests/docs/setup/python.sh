sed -n '/^#include "device/,/^"""/p' tests/python/test_device.py | sed '$d' >roll.c
penrose cc roll.c
