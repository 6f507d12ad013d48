#include "card.h"

pen_status pg_card_open(pg_card *card, pen_error *err) {
    if (card->device)
        return PEN_OK;
    PG_TRY(pen_device_open(card->source, &card->device, err));
    card->total_bytes = pen_device_free_bytes(card->device);
    return PEN_OK;
}

void pg_card_report(const pg_card *card, const pen_error *err) {
    fprintf(stderr, "%s: %s\n", card->name, err->message);
}
