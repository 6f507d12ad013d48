// One device as ggml sees it: a card, or an emulator.
#ifndef PG_CARD_H
#define PG_CARD_H

#include <pthread.h>

#include "common.h"

typedef struct {
    struct ggml_backend_device entry;
    struct ggml_backend_buffer_type buffer_type;
    char name[sizeof "Penrose4294967295"];
    char *source; // as pen_device_open takes it

    pthread_mutex_t lock; // of all that follows, and all that belongs to the device
    pen_device *device;   // NULL until it is first needed
    uint64_t total_bytes, promised_bytes;
    uintptr_t next_address;
    pg_list spaces;
    pg_list recordings; // the one used last comes last
} pg_card;

pen_status pg_card_open(pg_card *card, pen_error *err);

// ggml's interface has no place for a message, so it goes to stderr.
void pg_card_report(const pg_card *card, const pen_error *err);

struct ggml_backend_buffer_type pg_buffer_type(pg_card *card);

#endif
