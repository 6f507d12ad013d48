// The ARC tile, as its firmware shows it to the host: telemetry and message queues; and to the tiles: the word
// that asks kernels to slow down. No ARC code runs.
#include "emulator/peripherals/arc.h"
#include "emulator/noc/niu.h"

// Offsets in its memory. Software finds them through the scratch registers.
enum { TELEMETRY_TABLE = 0x100, TELEMETRY_VALUES = 0x200, QUEUE_INFO = 0x300, FIRST_QUEUE = 0x400 };
enum { QUEUES = 4, QUEUE_ENTRIES = 8 };

#define RESET_SCRATCH 0x80030060U
#define NIU_BASE 0x80050000U
enum { NIU_STRIDE = 0x8000, DOORBELL_BYTES = 0x1000 };

enum { CELSIUS = 1 << 16, AXI_CLOCK_MHZ = 900, ARC_CLOCK_MHZ = 540, DRAM_MBITS = 16000 };

typedef struct __attribute__((may_alias)) {
    pen_arc_queue_header header;
    pen_arc_message requests[QUEUE_ENTRIES], responses[QUEUE_ENTRIES];
} queue;

static uint32_t *scratch(pen_arc *arc, uint32_t address) {
    return &arc->scratch[(address - PEN_ARC_SCRATCH(0)) / 4];
}

// The values that change come first in the table.
enum {
    AI_CLOCK_VALUE = TELEMETRY_VALUES,
    HEARTBEAT_VALUE = TELEMETRY_VALUES + 4,
    DRAM_STATUS_VALUE = TELEMETRY_VALUES + 8,
};

enum { WEAK_DRAM_RETRAININGS = 2 };

static unsigned last_bank(const pen_board *board) {
    return 31 - (unsigned)__builtin_clz(board->harvest.banks);
}

static bool dram_fails(const pen_arc *arc, const pen_board *board) {
    return board->fault == PEN_BOARD_BROKEN_DRAM ||
           (board->fault == PEN_BOARD_WEAK_DRAM && arc->retrainings < WEAK_DRAM_RETRAININGS);
}

static uint32_t dram_status(const pen_arc *arc, const pen_board *board) {
    uint32_t status = dram_fails(arc, board) ? PEN_DRAM_OF_BANK(PEN_DRAM_TEST_FAILED, last_bank(board)) : 0;
    uint32_t good = PEN_DRAM_TRAINED | (board->firmware >= PEN_ARC_VERSION(19, 7) ? PEN_DRAM_TESTED : 0);
    PEN_FOR_EACH_BIT (bank, board->harvest.banks)
        status |= PEN_DRAM_OF_BANK(good, bank);
    return status;
}

static void publish_telemetry(pen_arc *arc, const pen_board *board) {
    const struct {
        pen_telemetry_tag tag;
        uint32_t value;
    } entries[] = {
        {PEN_TAG_AI_CLOCK, PEN_AI_CLOCK_IDLE_MHZ},
        {PEN_TAG_HEARTBEAT, 1},
        {PEN_TAG_DRAM_STATUS, dram_status(arc, board)},
        {PEN_TAG_BOARD_ID_HIGH, board->type << PEN_BOARD_TYPE_SHIFT},
        {PEN_TAG_BOARD_ID_LOW, 1},
        {PEN_TAG_ASIC_ID, 1},
        {PEN_TAG_HARVESTING_STATE, 0},
        {PEN_TAG_ASIC_TEMPERATURE, 40 * CELSIUS},
        {PEN_TAG_BOARD_TEMPERATURE, 35 * CELSIUS},
        {PEN_TAG_AXI_CLOCK, AXI_CLOCK_MHZ},
        {PEN_TAG_ARC_CLOCK, ARC_CLOCK_MHZ},
        {PEN_TAG_ETH_LIVE_STATUS, board->ethernet},
        {PEN_TAG_DRAM_SPEED, DRAM_MBITS},
        {PEN_TAG_FIRMWARE_VERSION, board->firmware},
        {PEN_TAG_ENABLED_COLUMNS, board->harvest.columns},
        {PEN_TAG_ENABLED_ETH, board->ethernet},
        {PEN_TAG_ENABLED_BANKS, board->harvest.banks},
        {PEN_TAG_PCIE_USAGE, (uint32_t)PEN_PCIE_USAGE_ENDPOINT << 2 * board->harvest.pcie},
        {PEN_TAG_NOC_TRANSLATION, board->fault != PEN_BOARD_NO_POWER_CABLE},
        {PEN_TAG_ASIC_LOCATION, 0},
        {PEN_TAG_ASIC_ID_HIGH, 0},
        {PEN_TAG_ASIC_ID_LOW, 1},
    };
    uint8_t *table = (uint8_t *)arc->memory + TELEMETRY_TABLE;
    pen_telemetry_header header = {.version = 1, .entries = PEN_COUNT(entries)};
    memcpy(table, &header, sizeof header);
    for (size_t i = 0; i < PEN_COUNT(entries); i++) {
        pen_telemetry_entry entry = {.tag = entries[i].tag, .index = (uint16_t)i};
        memcpy(table + sizeof header + i * sizeof entry, &entry, sizeof entry);
        arc->memory[TELEMETRY_VALUES / 4 + i] = entries[i].value;
    }
}

static void set_ai_clock(pen_arc *arc, bool busy) {
    arc->memory[AI_CLOCK_VALUE / 4] = busy ? PEN_AI_CLOCK_BUSY_MHZ : PEN_AI_CLOCK_IDLE_MHZ;
}

void pen_arc_toggle_throttle(pen_arc *arc) {
    if (arc->bus->board.firmware < PEN_ARC_THROTTLES_FROM)
        return;
    uint32_t count = ++arc->throttle_count;
    pen_receivers all = {.xs = arc->bus->board.tensix_xs, .rows = (1U << PEN_GRID_ROWS) - 1};
    pen_receivers_write(&arc->bus->host, &all, PEN_ARC_THROTTLE_WORD, &count, sizeof count);
}

// Returns the message's status.
static uint32_t retrain(pen_arc *arc, uint32_t bank) {
    if (bank != last_bank(&arc->bus->board))
        return 0;
    arc->retrainings++;
    arc->memory[DRAM_STATUS_VALUE / 4] = dram_status(arc, &arc->bus->board);
    return dram_fails(arc, &arc->bus->board);
}

// The messages that ttsim takes, with its answers. Only the reported clock and DRAM's status change.
static pen_access answer(pen_arc *arc, const pen_agent *who, const pen_arc_message *message,
                         pen_arc_message *response) {
    enum { PCIE_INDEX = 0x51, GO_SHORT_IDLE = 0x53, GET_HARVESTING = 0x57, SET_TRAINED = 0x58 };
    enum { SET_DATE = 0xB7, RELEASE_RISCV_RESET = 0xBA, SET_AUTO_RESET = 0xBC, PCIE_LOG = 0xC7 };
    uint32_t request = message->header;
    uint8_t code = (uint8_t)request, valid_flags = (uint8_t)(request >> 8);
    *response = (pen_arc_message){.header = code == SET_TRAINED};
    switch (code) {
    case PEN_ARC_POWER_SETTING:
        if (valid_flags % 16 > 0)
            set_ai_clock(arc, request >> 16 & PEN_POWER_AI_CLOCK);
        return PEN_ACCESS_DONE;
    case PEN_ARC_GO_BUSY:
    case GO_SHORT_IDLE:
    case PEN_ARC_GO_IDLE: set_ai_clock(arc, code == PEN_ARC_GO_BUSY); return PEN_ACCESS_DONE;
    case PEN_ARC_RETRAIN_DRAM: response->header = retrain(arc, message->payload[0]); return PEN_ACCESS_DONE;
    case PEN_ARC_NOP:
    case PEN_ARC_TRIGGER_RESET:
    case PEN_ARC_TEST:
    case PEN_ARC_STATE_ACTIVE:
    case PEN_ARC_STATE_OFF:
    case PEN_ARC_SET_WATCHDOG:
    case PCIE_INDEX:
    case GET_HARVESTING:
    case SET_TRAINED:
    case SET_DATE:
    case RELEASE_RISCV_RESET:
    case SET_AUTO_RESET:
    case PCIE_LOG: return PEN_ACCESS_DONE;
    default: return pen_fault(who, PEN_UNSUPPORTED, "ARC message 0x%02x", code);
    }
}

static pen_access serve_queue(pen_arc *arc, const pen_agent *who, queue *q) {
    const uint32_t wrap = 2 * QUEUE_ENTRIES;
    pen_arc_queue_header *header = &q->header;
    if ((header->request_write - header->request_read) % wrap > QUEUE_ENTRIES)
        return pen_fault(who, PEN_UNDEFINED, "an ARC message queue holds more requests than it has entries");
    while ((header->request_write - header->request_read) % wrap != 0) {
        const pen_arc_message *request = &q->requests[header->request_read % QUEUE_ENTRIES];
        header->request_read = (header->request_read + 1) % wrap;
        PEN_ACCESS_TRY(answer(arc, who, request, &q->responses[header->response_write % QUEUE_ENTRIES]));
        header->response_write = (header->response_write + 1) % wrap;
    }
    return PEN_ACCESS_DONE;
}

static pen_access serve_queues(pen_arc *arc, const pen_agent *who) {
    queue *queues = (queue *)&arc->memory[FIRST_QUEUE / 4];
    for (unsigned i = 0; i < QUEUES; i++)
        PEN_ACCESS_TRY(serve_queue(arc, who, &queues[i]));
    return PEN_ACCESS_DONE;
}

static uint32_t *find_register(pen_arc *arc, uint64_t address) {
    if (address - PEN_ARC_SCRATCH(0) < sizeof arc->scratch)
        return scratch(arc, (uint32_t)address);
    if (address - RESET_SCRATCH < sizeof arc->reset_scratch)
        return &arc->reset_scratch[(address - RESET_SCRATCH) / 4];
    return address == PEN_ARC_MISC_CONTROL ? &arc->misc_control : NULL;
}

static pen_access serve(void *state, const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    pen_arc *arc = state;
    uint64_t address = transfer->address & ~PEN_ARC_ALIAS;
    if (address - PEN_ARC_MEMORY < sizeof arc->memory) {
        PEN_ACCESS_TRY(
            pen_check_range(who, "ARC's memory", address, transfer->bytes, PEN_ARC_MEMORY + sizeof arc->memory));
        // Watchdogs read the heartbeat twice, and want to see it move.
        arc->memory[HEARTBEAT_VALUE / 4] += address == PEN_ARC_MEMORY + HEARTBEAT_VALUE;
        pen_transfer_copy(transfer, (uint8_t *)arc->memory + (address - PEN_ARC_MEMORY));
        return PEN_ACCESS_DONE;
    }
    if (address - NIU_BASE < (uint64_t)PEN_NOC_COUNT * NIU_STRIDE)
        return pen_niu_serve_identity(who, address >= NIU_BASE + NIU_STRIDE, node.noc0, address % NIU_STRIDE, transfer);
    PEN_ACCESS_TRY(pen_check_register(who, address, transfer->bytes));
    if (transfer->from && address - PEN_ARC_DOORBELL < DOORBELL_BYTES)
        return serve_queues(arc, who);
    uint32_t *word = find_register(arc, address);
    if (!word)
        return pen_fault(who, PEN_UNSUPPORTED, "address 0x%llx of the ARC tile", (unsigned long long)address);
    pen_transfer_copy(transfer, word);
    if (!(arc->misc_control & PEN_ARC_MISC_CONTROL_INTERRUPT))
        return PEN_ACCESS_DONE;
    arc->misc_control &= ~PEN_ARC_MISC_CONTROL_INTERRUPT;
    return serve_queues(arc, who);
}

void pen_arc_attach(pen_arc *arc, pen_emu_bus *bus) {
    arc->bus = bus;
    bus->devices[PEN_GRID_ARC] = (pen_bus_device){.state = arc, .serve = serve};
    publish_telemetry(arc, &bus->board);
    pen_arc_queue_info info = {.address = PEN_ARC_MEMORY + FIRST_QUEUE, .entries = QUEUE_ENTRIES, .queues = QUEUES};
    memcpy(&arc->memory[QUEUE_INFO / 4], &info, sizeof info);
    *scratch(arc, PEN_ARC_BOOT_STATUS) = PEN_ARC_BOOT_TAKES_MESSAGES | PEN_ARC_BOOT_STAGE_DONE;
    *scratch(arc, PEN_ARC_ERROR_STATUS) = bus->board.fault == PEN_BOARD_NO_POWER_CABLE ? PEN_ARC_ERROR_POWER_CABLE : 0;
    *scratch(arc, PEN_ARC_QUEUE_INFO) = PEN_ARC_MEMORY + QUEUE_INFO;
    *scratch(arc, PEN_ARC_TELEMETRY_VALUES) = PEN_ARC_MEMORY + TELEMETRY_VALUES;
    *scratch(arc, PEN_ARC_TELEMETRY_TABLE) = PEN_ARC_MEMORY + TELEMETRY_TABLE;
}
