// What the tests of the board tell their kernel to do.
#ifndef PEN_TESTS_ERRATA_H
#define PEN_TESTS_ERRATA_H

typedef enum { CLEAR_UNDER_THE_MATRIX_UNIT, UNPACK_UNDER_THE_SFPU, LEAVE_SETTINGS } misdeed;

#endif
