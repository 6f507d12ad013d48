// What the board's firmware says of the chip: the only safe way to learn which tiles exist.
#include <stdio.h>

#include "base/error.h"
#include "driver/driver.h"
#include "hw/tile.h"

enum {
    MAX_ENTRIES = 1024,
    TEMPERATURE_ONE = 1 << 16,
    UNPUBLISHED_PORTS = 0x2, // firmware that does not say uses port 0, or for bank 0 perhaps port 2
};

static pen_status index_tags(pen_chip *chip, pen_error *err) {
    uint32_t table, values;
    pen_telemetry_header header;
    PEN_TRY(pen_register_read(chip, PEN_ARC_TILE, PEN_ARC_TELEMETRY_TABLE, &table, err));
    PEN_TRY(pen_register_read(chip, PEN_ARC_TILE, PEN_ARC_TELEMETRY_VALUES, &values, err));
    PEN_TRY(pen_arc_read(chip, table, &header, sizeof header, err));
    if ((uint8_t)(header.version >> 16) > PEN_TELEMETRY_MAX_MAJOR || header.entries > MAX_ENTRIES)
        return pen_fail(err, PEN_ERR_UNSUPPORTED,
                        "%s: cannot read a telemetry table of version 0x%x with %u entries; update Penrose",
                        chip->info.name, header.version, header.entries);
    for (uint32_t i = 0; i < header.entries; i++) {
        pen_telemetry_entry entry;
        PEN_TRY(pen_arc_read(chip, table + sizeof header + i * sizeof entry, &entry, sizeof entry, err));
        if (entry.tag < PEN_TAG_LIMIT)
            chip->tag_addresses[entry.tag] = values + entry.index * sizeof(uint32_t);
    }
    return PEN_OK;
}

pen_status pen_telemetry_read(pen_chip *chip, pen_telemetry_tag tag, uint32_t if_absent, uint32_t *value,
                              pen_error *err) {
    if (chip->tag_addresses[tag])
        return pen_arc_read(chip, chip->tag_addresses[tag], value, sizeof *value, err);
    *value = if_absent;
    return PEN_OK;
}

static const char *board_name(uint32_t id_high) {
    switch ((uint16_t)(id_high >> PEN_BOARD_TYPE_SHIFT)) {
#define NAME(name, type) \
    case type: return #name;
        PEN_BOARDS(NAME)
#undef NAME
    default: return "unknown";
    }
}

static pen_status load_identity(pen_chip *chip, pen_error *err) {
    pen_chip_info *info = &chip->info;
    uint32_t high, low, version;
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_BOARD_ID_HIGH, 0, &high, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_BOARD_ID_LOW, 0, &low, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_FIRMWARE_VERSION, 0, &version, err));
    info->firmware_version = version;
    info->board_id = (uint64_t)high << 32 | low;
    snprintf(info->board, sizeof info->board, "%s", board_name(high));
    snprintf(info->firmware, sizeof info->firmware, "%d.%d.%d", (uint8_t)(version >> 24), (uint8_t)(version >> 16),
             (uint8_t)(version >> 8));
    return PEN_OK;
}

static pen_status load_harvest(pen_chip *chip, pen_error *err) {
    enum { USAGE_MASK = 3 };
    uint32_t columns, banks, usage, translating;
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_ENABLED_COLUMNS, PEN_GRID_ALL_COLUMNS, &columns, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_ENABLED_BANKS, PEN_GRID_ALL_BANKS, &banks, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_PCIE_USAGE, PEN_PCIE_USAGE_ENDPOINT, &usage, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_NOC_TRANSLATION, true, &translating, err));
    if (!translating)
        return pen_fail(
            err, PEN_ERR_UNSUPPORTED,
            "%s: the board's firmware has coordinate translation off; reset the card, or update its firmware",
            chip->info.name);
    chip->harvest = (pen_harvest){.columns = columns & PEN_GRID_ALL_COLUMNS,
                                  .banks = banks & PEN_GRID_ALL_BANKS,
                                  .pcie = (usage & USAGE_MASK) != PEN_PCIE_USAGE_ENDPOINT};
    if (!chip->harvest.columns || !chip->harvest.banks)
        return pen_fail(err, PEN_ERR_DEVICE, "%s has no working Tensix column or no working DRAM bank",
                        chip->info.name);
    return PEN_OK;
}

static void lay_out_tensix(pen_chip *chip) {
    pen_chip_info *info = &chip->info;
    info->enabled_columns = chip->harvest.columns;
    info->columns = (uint32_t)__builtin_popcount(chip->harvest.columns);
    info->rows = PEN_GRID_ROWS;
    info->l1_bytes = PEN_L1_BYTES;
    for (unsigned column = 0; column < info->columns; column++)
        info->column_x[column] = pen_grid_column_x(column);
    for (unsigned row = 0; row < info->rows; row++)
        info->row_y[row] = (uint8_t)(PEN_GRID_FIRST_ROW_Y + row);
}

// The vendor's software never lets both NoCs use one DRAM endpoint, citing erratum SYS-1419. The firmware polls each
// bank over NoC 0, so its port becomes the endpoint for that NoC. On NoC 1, facing banks keep to different rows.
static void choose_endpoints(unsigned physical_bank, uint32_t firmware_ports, uint8_t for_noc[2]) {
    enum { PORT_BITS = 4, MIDDLE = 1, LAST = PEN_GRID_ENDPOINTS - 1 };
    unsigned ports[2] = {(firmware_ports >> PORT_BITS * physical_bank) % (1 << PORT_BITS) % PEN_GRID_ENDPOINTS, LAST};
    if (ports[0] == LAST)
        ports[1] = MIDDLE;
    for (unsigned noc = 0; noc < 2; noc++) // east banks number their ports backwards
        for_noc[noc] = (uint8_t)(physical_bank < PEN_GRID_BANKS_PER_SIDE ? ports[noc] : LAST - ports[noc]);
}

static pen_status lay_out_banks(pen_chip *chip, pen_error *err) {
    pen_chip_info *info = &chip->info;
    uint32_t firmware_ports;
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_DRAM_FIRMWARE_PORTS, UNPUBLISHED_PORTS, &firmware_ports, err));
    info->enabled_banks = chip->harvest.banks;
    info->banks = (uint32_t)__builtin_popcount(chip->harvest.banks);
    info->bank_bytes = PEN_BANK_USABLE_BYTES;
    for (unsigned bank = 0; bank < info->banks; bank++) {
        unsigned physical = pen_grid_physical_bank(chip->harvest, bank);
        choose_endpoints(physical, firmware_ports, info->bank_endpoint_for_noc[bank]);
        for (unsigned endpoint = 0; endpoint < PEN_GRID_ENDPOINTS; endpoint++) {
            pen_grid_xy at = pen_grid_to_translated(chip->harvest, pen_grid_endpoint_noc0(physical, endpoint));
            info->bank_endpoints[bank][endpoint] = (pen_xy){at.x, at.y};
        }
    }
    return PEN_OK;
}

pen_status pen_chip_refresh(pen_chip *chip, pen_error *err) {
    pen_chip_info info = chip->info;
    uint32_t temperature;
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_AI_CLOCK, 0, &info.clock_mhz, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_AXI_CLOCK, 0, &info.axi_clock_mhz, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_ARC_CLOCK, 0, &info.arc_clock_mhz, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_ASIC_TEMPERATURE, 0, &temperature, err));
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_DRAM_ERRORS, 0, &info.dram_errors, err));
    info.temperature_c = (float)(int32_t)temperature / TEMPERATURE_ONE;
    chip->info = info;
    return PEN_OK;
}

// The table lags behind a request for power. A hot card may stay slow for good, which is no error.
static pen_status await_clock(pen_chip *chip, pen_error *err) {
    pen_poll poll = pen_poll_for(PEN_TELEMETRY_LAG_MS);
    do
        PEN_TRY(pen_chip_refresh(chip, err));
    while (chip->info.clock_mhz == PEN_AI_CLOCK_IDLE_MHZ && pen_poll_again(chip, &poll, "", NULL) == PEN_OK);
    return PEN_OK;
}

pen_status pen_telemetry_load(pen_chip *chip, pen_error *err) {
    PEN_TRY(index_tags(chip, err));
    PEN_TRY(load_identity(chip, err));
    PEN_TRY(load_harvest(chip, err));
    lay_out_tensix(chip);
    PEN_TRY(lay_out_banks(chip, err));
    PEN_TRY(pen_dram_await_training(chip, err));
    return await_clock(chip, err);
}
