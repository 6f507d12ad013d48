// penrose info
#include "cli/command.h"
#include "penrose/chip.h"

static void print_map(const pen_chip *chip) {
    static const char letters[] = {[PEN_KIND_NONE] = '.',  [PEN_KIND_TENSIX] = 'T',   [PEN_KIND_DRAM] = 'D',
                                   [PEN_KIND_PCIE] = 'P',  [PEN_KIND_ARC] = 'A',      [PEN_KIND_ETHERNET] = 'E',
                                   [PEN_KIND_L2CPU] = 'C', [PEN_KIND_SECURITY] = 'S', [PEN_KIND_DISABLED] = 'x'};
    printf("\nNoC 0");
    for (int x = 0; x < PEN_CHIP_WIDTH; x++)
        printf("%3d", x);
    for (int y = 0; y < PEN_CHIP_HEIGHT; y++) {
        printf("\n%5d", y);
        for (int x = 0; x < PEN_CHIP_WIDTH; x++)
            printf("%3c", letters[pen_chip_kind_at(chip, (pen_xy){x, y})]);
    }
    puts("\n\nT Tensix, D DRAM, P PCIe, A ARC, E Ethernet, C L2CPU, S security, x switched off");
}

static void print_table(const pen_chip_info *info) {
    printf("device       %s\n", info->name);
    printf("board        %s, firmware %s\n", info->board, info->firmware);
    printf("cores        %u (%u columns of %u), %u KiB of L1 each\n", info->columns * info->rows, info->columns,
           info->rows, info->l1_bytes >> 10);
    printf("DRAM         %u banks of %.2f GiB\n", info->banks, (double)info->bank_bytes / (1 << 30));
    printf("clocks       %u MHz (AXI %u, ARC %u)\n", info->clock_mhz, info->axi_clock_mhz, info->arc_clock_mhz);
    printf("temperature  %.1f C\n", info->temperature_c);
}

static json_t *to_json(const pen_chip_info *info) {
    return json_pack("{s:s, s:s, s:s, s:i, s:i, s:i, s:i, s:i, s:I, s:i, s:f, s:i, s:i}", "device", info->name, "board",
                     info->board, "firmware", info->firmware, "cores", info->columns * info->rows, "columns",
                     info->columns, "rows", info->rows, "l1_bytes", info->l1_bytes, "banks", info->banks, "bank_bytes",
                     (json_int_t)info->bank_bytes, "clock_mhz", info->clock_mhz, "temperature_c", info->temperature_c,
                     "enabled_columns", info->enabled_columns, "enabled_banks", info->enabled_banks);
}

pen_status cli_info(int argc, char **argv, pen_error *err) {
    bool json = false;
    const char *device = cli_parse_switches(argc, argv, "Describes a device, as its telemetry does.",
                                            (cli_switch[]){CLI_JSON_SWITCH(&json), {0}});
    pen_chip *chip;
    PEN_TRY(pen_chip_open(device, &chip, err));
    pen_status status = PEN_OK;
    if (json) {
        status = cli_print_json(to_json(pen_chip_describe(chip)), err);
    } else {
        print_table(pen_chip_describe(chip));
        print_map(chip);
    }
    pen_chip_close(chip);
    return status;
}
