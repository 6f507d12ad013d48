// Talking to the board's management firmware: its start-up, its messages, and requests for power.
#include <stddef.h>
#include <string.h>

#include "base/error.h"
#include "driver/driver.h"

enum { BOOT_TIMEOUT_MS = 5000, MESSAGE_TIMEOUT_MS = 5000, RESPONSE_STATUS = 0xff };

static pen_status check_pointer(const pen_chip *chip, uint32_t address, size_t bytes, pen_error *err) {
    uint32_t offset = address - PEN_ARC_MEMORY;
    if (offset % sizeof(uint32_t) == 0 && offset < PEN_ARC_MEMORY_BYTES && bytes <= PEN_ARC_MEMORY_BYTES - offset)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_DEVICE,
                    "%s: the board's firmware gave the bad address 0x%x; reset the card, or update its firmware",
                    chip->info.name, address);
}

pen_status pen_arc_read(pen_chip *chip, uint32_t address, void *data, size_t bytes, pen_error *err) {
    PEN_TRY(check_pointer(chip, address, bytes, err));
    for (uint32_t at = 0, word; at < bytes; at += sizeof word) {
        PEN_TRY(pen_register_read(chip, PEN_ARC_TILE, address + at, &word, err));
        memcpy((char *)data + at, &word, sizeof word);
    }
    return PEN_OK;
}

static pen_status arc_write(pen_chip *chip, uint32_t address, const void *data, size_t bytes, pen_error *err) {
    PEN_TRY(check_pointer(chip, address, bytes, err));
    for (uint32_t at = 0, word; at < bytes; at += sizeof word) {
        memcpy(&word, (const char *)data + at, sizeof word);
        PEN_TRY(pen_register_write(chip, PEN_ARC_TILE, address + at, word, err));
    }
    return PEN_OK;
}

// Without its cable the firmware boots as usual, but leaves the tiles with no clock, and any request to one would hang.
static pen_status check_boot(pen_chip *chip, uint32_t status, pen_error *err) {
    uint32_t errors;
    PEN_TRY(pen_register_read(chip, PEN_ARC_TILE, PEN_ARC_ERROR_STATUS, &errors, err));
    const char *problem = NULL;
    if (errors & PEN_ARC_ERROR_POWER_CABLE)
        problem = "the card's 12V-2x6 power cable is missing or loose; power the host off, and plug it in fully";
    else if (errors & PEN_ARC_ERROR_REGULATOR)
        problem = "the card's voltage regulators did not start; power the host off and on";
    else if ((status & PEN_ARC_BOOT_IMAGE) == PEN_ARC_BOOT_IMAGE_RECOVERY)
        problem = "the board runs its recovery firmware, as after a failed update; flash it again with tt-flash";
    else if ((status & PEN_ARC_BOOT_STAGE) == PEN_ARC_BOOT_STAGE_FAILED)
        problem = "the board's firmware could not start the chip; reset the card, or update its firmware";
    return problem ? pen_fail(err, PEN_ERR_DEVICE, "%s: %s", chip->info.name, problem) : PEN_OK;
}

pen_status pen_arc_await_boot(pen_chip *chip, pen_error *err) {
    for (pen_poll poll = pen_poll_for(BOOT_TIMEOUT_MS);;) {
        uint32_t status;
        PEN_TRY(pen_register_read(chip, PEN_ARC_TILE, PEN_ARC_BOOT_STATUS, &status, err));
        uint32_t stage = status & PEN_ARC_BOOT_STAGE;
        if (stage == PEN_ARC_BOOT_STAGE_FAILED ||
            (stage == PEN_ARC_BOOT_STAGE_DONE && status & PEN_ARC_BOOT_TAKES_MESSAGES))
            return check_boot(chip, status, err);
        PEN_TRY(pen_poll_again(chip, &poll, "the board's firmware to start; check the power cable and reset the card",
                               err));
    }
}

typedef struct {
    uint32_t address, entries;
    pen_arc_queue_header counters;
} message_queue;

#define COUNTER_ADDRESS(queue, name) ((queue)->address + (uint32_t)offsetof(pen_arc_queue_header, name))

// Requests fill the first `entries` slots, and responses the rest.
static uint32_t slot_address(const message_queue *queue, uint32_t slot) {
    return queue->address + (uint32_t)(sizeof queue->counters + slot * sizeof(pen_arc_message));
}

// The first queue is the kernel driver's; applications take the last.
static pen_status find_queue(pen_chip *chip, message_queue *queue, pen_error *err) {
    uint32_t pointer;
    pen_arc_queue_info info;
    PEN_TRY(pen_register_read(chip, PEN_ARC_TILE, PEN_ARC_QUEUE_INFO, &pointer, err));
    PEN_TRY(pen_arc_read(chip, pointer, &info, sizeof info, err));
    if (info.entries == 0 || info.queues == 0)
        return pen_fail(err, PEN_ERR_DEVICE, "%s: the board's firmware has no message queue; update it",
                        chip->info.name);
    *queue = (message_queue){.address = info.address, .entries = info.entries};
    for (unsigned i = 1; i < info.queues; i++)
        queue->address = slot_address(queue, 2 * queue->entries);
    return PEN_OK;
}

// Rings the doorbell and waits until each request has its response. The counters of the two rise in step.
static pen_status await_responses(pen_chip *chip, message_queue *queue, pen_error *err) {
    PEN_TRY(pen_register_write(chip, PEN_ARC_TILE, PEN_ARC_DOORBELL, 0, err));
    for (pen_poll poll = pen_poll_for(MESSAGE_TIMEOUT_MS);;) {
        PEN_TRY(pen_arc_read(chip, queue->address, &queue->counters, sizeof queue->counters, err));
        if (queue->counters.response_write == queue->counters.request_write)
            return PEN_OK;
        PEN_TRY(pen_poll_again(chip, &poll, "the board's firmware to answer; reset the card", err));
    }
}

// Counting from the requests skips any responses that a killed process left unread.
pen_status pen_arc_send(pen_chip *chip, uint32_t header, uint32_t argument, bool *accepted, pen_error *err) {
    message_queue queue;
    PEN_TRY(find_queue(chip, &queue, err));
    PEN_TRY(pen_arc_read(chip, queue.address, &queue.counters, sizeof queue.counters, err));
    uint32_t slot = queue.counters.request_write % queue.entries;
    uint32_t next = (queue.counters.request_write + 1) % (2 * queue.entries);
    pen_arc_message message = {header, {argument}};
    PEN_TRY(arc_write(chip, slot_address(&queue, slot), &message, sizeof message, err));
    PEN_TRY(arc_write(chip, COUNTER_ADDRESS(&queue, request_write), &next, sizeof next, err));
    PEN_TRY(await_responses(chip, &queue, err));
    PEN_TRY(pen_arc_read(chip, slot_address(&queue, queue.entries + slot), &message, sizeof message.header, err));
    *accepted = (message.header & RESPONSE_STATUS) == 0;
    return arc_write(chip, COUNTER_ADDRESS(&queue, response_read), &next, sizeof next, err);
}

pen_status pen_arc_power_up(pen_chip *chip, pen_error *err) {
    if (chip->transport->powered)
        return PEN_OK;
    bool accepted;
    PEN_TRY(pen_arc_send(chip, PEN_ARC_STATE_ACTIVE, 0, &accepted, err));
    // Old firmware refuses the power setting, but never powers anything down. All versions know the clock's message.
    uint32_t flags = PEN_POWER_ALL & ~PEN_POWER_AI_CLOCK;
    PEN_TRY(pen_arc_send(chip, PEN_ARC_POWER_SETTING | PEN_POWER_FLAG_COUNT << 8 | flags << 16, 0, &accepted, err));
    PEN_TRY(pen_arc_send(chip, PEN_ARC_GO_BUSY, 0, &chip->clock_raised, err));
    if (!chip->clock_raised)
        return pen_fail(err, PEN_ERR_DEVICE,
                        "%s: the board's firmware would not raise the clock; reset the card, or update its firmware",
                        chip->info.name);
    return PEN_OK;
}

void pen_arc_power_down(pen_chip *chip) {
    bool accepted;
    if (chip->clock_raised)
        pen_arc_send(chip, PEN_ARC_GO_IDLE, 0, &accepted, NULL);
}
