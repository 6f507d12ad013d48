// How every Penrose call reports failure: a status, and a message in a pen_error that the caller owns.
//
//     pen_error err;
//     if (pen_device_open(NULL, &device, &err) != PEN_OK)
//         fprintf(stderr, "%s\n", err.message);
//
// The pen_error pointer may be NULL. A call that fails leaves its outputs untouched, except that it may have written
// part of a tensor or an array.
#ifndef PENROSE_STATUS_H
#define PENROSE_STATUS_H

#ifdef __cplusplus
#define PEN_API extern "C" __attribute__((visibility("default")))
#else
#define PEN_API __attribute__((visibility("default")))
#endif

typedef enum {
    PEN_OK = 0,
    PEN_ERR_ARGUMENT,    // the caller's arguments make no sense
    PEN_ERR_RANGE,       // an address, size or count is past a limit
    PEN_ERR_MEMORY,      // the host or the device has no room
    PEN_ERR_IO,          // a file, the network or a system call failed
    PEN_ERR_FORMAT,      // a file is damaged, or is not what it should be
    PEN_ERR_UNSUPPORTED, // well-formed, but not something that Penrose does
    PEN_ERR_DEVICE,      // the device is missing, unusable, or reported a fault
    PEN_ERR_DEADLOCK,    // the host is waiting and nothing on the chip can move
    PEN_ERR_TIMEOUT,     // a deadline passed
    PEN_ERR_CANCELLED,   // the caller asked to stop
} pen_status;

typedef struct {
    pen_status status;
    char message[2044]; // one line that names the cause; a device finding may add lines of detail
} pen_error;

// The library's version, as "MAJOR.MINOR.PATCH".
PEN_API const char *pen_version(void);

#endif
