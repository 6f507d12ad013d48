// What the tests of printing and of reports tell their kernel.
#ifndef PEN_TESTS_TROUBLE_H
#define PEN_TESTS_TROUBLE_H

#include <stdint.h>

typedef enum {
    TROUBLE_NONE, // a tile goes through the coprocessor, and the writer marks its first word
    TROUBLE_PRINT,
    TROUBLE_FLOOD,
    TROUBLE_ASSERT,
    TROUBLE_FAIL_ALONE, // while the other tiles wait for this one
    TROUBLE_FAULT,
    TROUBLE_BUSY, // until it is asked to stop
    TROUBLE_NO_PAGE,
    TROUBLE_NO_ROOM,
    TROUBLE_SEMAPHORE,
    TROUBLE_DEST_KEPT,
    TROUBLE_SOURCE_KEPT,
    TROUBLE_SOURCE_EMPTY,
    TROUBLE_MUTEX,
    TROUBLE_MAILBOX,
    TROUBLE_TAG_SPOILT, // as other software may leave it, and then the core halts
} trouble;

typedef struct {
    trouble kind;
    float number;
} trouble_args;

enum { TROUBLE_WORD = 0x40003F80, FLOOD_MARKS = 1000 };

#endif
