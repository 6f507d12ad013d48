sed -n '/^#include "device/,/^"""/p' tests/bindings/python/test_device.py | sed '$d' >roll.c
penrose cc roll.c
