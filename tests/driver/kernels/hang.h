// How the kernel of the recovery tests hangs.
#ifndef PEN_TESTS_HANG_H
#define PEN_TESTS_HANG_H

enum {
    HANG_UNTIL_ASKED, // to stop
    HANG_READER,
    HANG_MATH,    // while the unpack thread waits for room in SrcA, and the pack thread for Dest
    HANG_MUTEXES, // two threads, each holding the one that the other wants
};

#endif
