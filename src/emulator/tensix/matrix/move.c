// The matrix unit's instructions that move, clear or release data without computing.
#include "emulator/tensix/matrix/formats.h"

enum { MOVE_ROWS = 4 };

static pen_tensix_result advance(pen_tensix_thread *thread, unsigned addr_mod) {
    pen_rwc_apply(&thread->rwc, &thread->addr_mods[addr_mod]);
    return PEN_TENSIX_DONE;
}

// The first of `rows` aligned rows.
static unsigned src_row(const pen_tensix_thread *thread, unsigned which, unsigned offset, unsigned rows) {
    return ((which == PEN_SRCA ? thread->rwc.now.src_a : thread->rwc.now.src_b) + offset) % PEN_SRC_ROWS & -rows;
}

static bool flushes_denormals(const pen_tensix_thread *thread) {
    return !pen_config_get(thread->config, PEN_CFG_ZERO_FLAG_DISABLED_SRC);
}

static void read_flushed(const pen_tensix_thread *thread, const pen_src_bank *bank, unsigned row, uint32_t bits,
                         uint32_t datums[PEN_ROW_DATUMS]) {
    uint32_t keep = !flushes_denormals(thread);
    pen_src_read(bank, row, datums);
    for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
        datums[column] = (datums[column] & PEN_EXPONENT_BITS) | keep ? datums[column] & bits : 0;
}

static void write_src(pen_tensix *tensix, pen_src_bank *bank, unsigned row, uint32_t datums[PEN_ROW_DATUMS]) {
    uint32_t blocked = pen_sfpu_blocked_columns(&tensix->sfpu), before[PEN_ROW_DATUMS];
    if (blocked)
        pen_src_read(bank, row, before);
    PEN_FOR_EACH_BIT (column, blocked) {
        datums[column] = before[column];
    }
    pen_src_write(bank, row, datums);
}

// The format picks Dest's view: tf32 goes to the 32-bit one, and the rest to the 16-bit one or to the low halves.
static void write_dest(pen_tensix *tensix, unsigned row, unsigned format, bool low_half,
                       uint32_t datums[PEN_ROW_DATUMS]) {
    bool wide = low_half || format == PEN_DATA_TF32;
    for (unsigned column = 0; pen_has_short_exponent(format) && column < PEN_ROW_DATUMS; column++)
        datums[column] = pen_dest_from_short(datums[column]);
    if (low_half) {
        uint32_t before[PEN_ROW_DATUMS];
        pen_dest_read(&tensix->dest, row, true, before);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = (before[column] & PEN_BF16_BITS) | PEN_DEST_TO_RAW(datums[column] >> 16);
    }
    uint32_t blocked = pen_sfpu_blocked_columns(&tensix->sfpu);
    if (!blocked) {
        pen_dest_write(&tensix->dest, row, wide, datums);
        return;
    }
    PEN_FOR_EACH_BIT (column, ~blocked & UINT16_MAX) {
        pen_dest_write_datum(&tensix->dest, row, wide, column, datums[column]);
    }
}

// Moves to and from SrcB also go by SrcA's configured format, but by their own bank's implied one.
static pen_tensix_result find_format(pen_tensix *tensix, const pen_tensix_thread *thread, const pen_src_bank *bank,
                                     bool low_half, unsigned *format) {
    PEN_TENSIX_TRY(pen_matrix_format(tensix, thread, PEN_SRCA, bank, format));
    if (low_half && *format == PEN_DATA_TF32)
        return PEN_FAIL_UNDEFINED(tensix, "tf32 cannot be moved to or from the low halves of Dest");
    return PEN_TENSIX_DONE;
}

static pen_tensix_result mova2d(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_MOVA2D fields = pen_decode_MOVA2D(instruction);
    if (pen_opcode(instruction) == PEN_OP_MOVA2D)
        PEN_TENSIX_TRY(pen_tensix_await_data(tensix, thread, PEN_SRC_A));
    const pen_src_bank *bank = tensix->src[PEN_SRCA].of_matrix;
    unsigned format, rows = fields.mode & PEN_MOVE_ROWS ? PEN_BLOCK_ROWS : 1;
    PEN_TENSIX_TRY(find_format(tensix, thread, bank, fields.dst_lo, &format));
    unsigned from = src_row(thread, PEN_SRCA, fields.src, rows), to = pen_tensix_dest_row(thread, fields.dst) & -rows;
    if (rows == PEN_BLOCK_ROWS && !fields.dst_lo && !pen_has_short_exponent(format) &&
        !pen_sfpu_blocked_columns(&tensix->sfpu)) {
        tensix->matrix.elements->copy(&tensix->dest, to, format == PEN_DATA_TF32, bank, from,
                                      flushes_denormals(thread));
        return advance(thread, fields.addr_mod);
    }
    for (unsigned row = 0; row < rows; row++) {
        uint32_t datums[PEN_ROW_DATUMS];
        read_flushed(thread, bank, from + row, PEN_DATUM_BITS, datums);
        write_dest(tensix, to + row, format, fields.dst_lo, datums);
    }
    return advance(thread, fields.addr_mod);
}

static pen_tensix_result movb2d(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_MOVB2D fields = pen_decode_MOVB2D(instruction);
    PEN_TENSIX_TRY(pen_tensix_await_data(tensix, thread, PEN_SRC_B));
    const pen_src_bank *bank = tensix->src[PEN_SRCB].of_matrix;
    unsigned format, own_format;
    PEN_TENSIX_TRY(find_format(tensix, thread, bank, fields.dst_lo, &format));
    PEN_TENSIX_TRY(pen_matrix_format(tensix, thread, PEN_SRCB, bank, &own_format));
    bool one_to_all = fields.mode & PEN_MOVB2D_ROW_TO_8;
    unsigned rows = one_to_all ? PEN_BLOCK_ROWS : fields.mode & PEN_MOVB2D_4_ROWS ? MOVE_ROWS : 1;
    unsigned from = src_row(thread, PEN_SRCB, fields.src, one_to_all ? 1 : rows);
    unsigned to = pen_tensix_dest_row(thread, fields.dst) & -rows;
    for (unsigned row = 0; row < rows; row++) {
        uint32_t datums[PEN_ROW_DATUMS];
        read_flushed(thread, bank, from + (one_to_all ? 0 : row), pen_datum_bits(own_format), datums);
        for (unsigned column = 1; fields.mode & PEN_MOVB2D_COLUMN && column < PEN_ROW_DATUMS; column++)
            datums[column] = datums[0];
        write_dest(tensix, to + row, format, fields.dst_lo, datums);
    }
    return advance(thread, fields.addr_mod);
}

// MOVD2A and MOVD2B, which do not wait for their bank.
static pen_tensix_result move_from_dest(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_MOVD2A fields = pen_decode_MOVD2A(instruction);
    unsigned which = pen_opcode(instruction) == PEN_OP_MOVD2A ? PEN_SRCA : PEN_SRCB;
    pen_src_bank *bank = tensix->src[which].of_matrix;
    unsigned format, rows = fields.mode & PEN_MOVE_ROWS ? MOVE_ROWS : 1;
    PEN_TENSIX_TRY(find_format(tensix, thread, bank, fields.dst_lo, &format));
    bool wide = pen_dest_is_wide(thread);
    if (!wide && (fields.dst_lo || format == PEN_DATA_TF32))
        return PEN_FAIL_UNDEFINED(tensix, "a 16-bit Dest has no low halves and cannot hold tf32");
    unsigned from = pen_tensix_dest_row(thread, fields.dst) & -rows, to = src_row(thread, which, fields.src, rows);
    uint32_t bits = pen_datum_bits(format);
    for (unsigned row = 0; row < rows; row++) {
        uint32_t datums[PEN_ROW_DATUMS];
        pen_dest_read(&tensix->dest, from + row, wide, datums);
        for (unsigned column = 0; fields.dst_lo && column < PEN_ROW_DATUMS; column++)
            datums[column] = PEN_DEST_FROM_RAW(datums[column]) << 16;
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = bits == PEN_FP16_DATUM_BITS ? pen_dest_to_short(datums[column]) : datums[column] & bits;
        write_src(tensix, bank, to + row, datums);
    }
    return advance(thread, fields.addr_mod);
}

static pen_tensix_result movb2a(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_MOVB2A fields = pen_decode_MOVB2A(instruction);
    PEN_TENSIX_TRY(pen_tensix_await_data(tensix, thread, PEN_SRC_B));
    unsigned rows = fields.mode & PEN_MOVE_ROWS ? MOVE_ROWS : 1;
    unsigned from = src_row(thread, PEN_SRCB, fields.src_b, rows), to = src_row(thread, PEN_SRCA, fields.src_a, rows);
    for (unsigned row = 0; row < rows; row++) {
        uint32_t datums[PEN_ROW_DATUMS];
        read_flushed(thread, tensix->src[PEN_SRCB].of_matrix, from + row, PEN_DATUM_BITS, datums);
        write_src(tensix, tensix->src[PEN_SRCA].of_matrix, to + row, datums);
    }
    return advance(thread, fields.addr_mod);
}

// Transposes the second face.
static pen_tensix_result trnspsrcb(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)instruction;
    PEN_TENSIX_TRY(pen_tensix_await_data(tensix, thread, PEN_SRC_B));
    pen_src_bank *bank = tensix->src[PEN_SRCB].of_matrix;
    uint32_t face[PEN_FACE_ROWS][PEN_ROW_DATUMS], datums[PEN_ROW_DATUMS];
    for (unsigned row = 0; row < PEN_FACE_ROWS; row++)
        pen_src_read(bank, PEN_FACE_ROWS + row, face[row]);
    for (unsigned row = 0; row < PEN_FACE_ROWS; row++) {
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = face[column][row];
        pen_src_write(bank, PEN_FACE_ROWS + row, datums);
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result shiftxb(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_SHIFTXB fields = pen_decode_SHIFTXB(instruction);
    PEN_TENSIX_TRY(pen_tensix_await_data(tensix, thread, PEN_SRC_B));
    pen_src_bank *bank = tensix->src[PEN_SRCB].of_matrix;
    unsigned row = src_row(thread, PEN_SRCB, fields.src, 1);
    uint32_t datums[PEN_ROW_DATUMS + 1];
    pen_src_read(bank, row, datums);
    datums[PEN_ROW_DATUMS] = fields.shift_in_zero ? 0 : datums[0];
    pen_src_write(bank, row, datums + 1);
    return advance(thread, fields.addr_mod);
}

static void clear_groups(pen_dest *dest, unsigned first, unsigned count) {
    memset(&dest->flags[first], 0, count * sizeof *dest->flags);
}

// Unless told otherwise, it counts faces from the start of the half of Dest that the thread is working in.
static void zero_face(pen_dest *dest, const pen_tensix_thread *thread, pen_ZEROACC fields) {
    unsigned rows = fields.dst32 ? PEN_DEST_ROWS / 2 : PEN_DEST_ROWS, first = (uint8_t)fields.where * PEN_FACE_ROWS;
    if (!pen_config_get(thread->config, PEN_CFG_ZEROACC_ABSOLUTE_TILE) && pen_tensix_dest_row(thread, 0) >= rows / 2)
        first += rows / 2;
    for (unsigned row = first; row < PEN_MIN(first + PEN_FACE_ROWS, rows); row += PEN_DEST_GROUP_ROWS)
        dest->flags[pen_dest_group(row, fields.dst32)] =
            (pen_dest_flags){.valid = fields.revert ? PEN_DEST_WHOLE_GROUP : 0};
}

static pen_tensix_result zeroacc(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_ZEROACC fields = pen_decode_ZEROACC(instruction);
    pen_dest *dest = &tensix->dest;
    if (fields.revert && !(fields.mode == PEN_ZEROACC_16_ROWS && fields.dst32))
        return PEN_FAIL_UNDEFINED(tensix, "only a face of 32-bit rows can be made valid again");
    unsigned row = pen_tensix_dest_row(thread, fields.where);
    switch (fields.mode) {
    case PEN_ZEROACC_ROW:
        dest->flags[pen_dest_group(row, pen_dest_is_wide(thread))].valid &= ~(1 << row % PEN_DEST_GROUP_ROWS);
        return advance(thread, fields.addr_mod);
    case PEN_ZEROACC_16_ROWS: zero_face(dest, thread, fields); return advance(thread, fields.addr_mod);
    case PEN_ZEROACC_HALF: clear_groups(dest, fields.where % 2 * PEN_DEST_GROUPS / 2, PEN_DEST_GROUPS / 2); break;
    default: clear_groups(dest, 0, PEN_DEST_GROUPS);
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result zerosrc(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread;
    pen_ZEROSRC fields = pen_decode_ZEROSRC(instruction);
    PEN_FOR_EACH_BIT (which, fields.srcs) {
        pen_src *src = &tensix->src[which];
        pen_src_bank *bank = fields.matrix_bank ? src->of_matrix : src->of_unpacker;
        uint32_t datum = fields.negative_inf && which == PEN_SRCA ? PEN_DATUM_BITS : 0;
        pen_src_fill(bank, datum);
        if (fields.both_banks)
            pen_src_fill(pen_src_other(src, bank), datum);
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result cleardvalid(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    (void)thread;
    pen_CLEARDVALID fields = pen_decode_CLEARDVALID(instruction);
    for (unsigned which = 0; which < PEN_SRCS; which++) {
        pen_src *src = &tensix->src[which];
        if (fields.reset) {
            pen_src_reset(src);
        } else if (fields.flip >> which & 1) {
            src->of_matrix->valid = false;
            src->of_matrix = fields.keep_reading ? src->of_matrix : pen_src_other(src, src->of_matrix);
        }
    }
    pen_tensix_signal(tensix, PEN_BANKS_CHANGED);
    return PEN_TENSIX_DONE;
}

void pen_moves_install(pen_tensix *tensix) {
    pen_tensix_handler *handlers = tensix->handlers;
    handlers[PEN_OP_MOVA2D] = handlers[PEN_OP_MOVDBGA2D] = mova2d;
    handlers[PEN_OP_MOVB2D] = movb2d;
    handlers[PEN_OP_MOVD2A] = handlers[PEN_OP_MOVD2B] = move_from_dest;
    handlers[PEN_OP_MOVB2A] = movb2a;
    handlers[PEN_OP_TRNSPSRCB] = trnspsrcb;
    handlers[PEN_OP_SHIFTXB] = shiftxb;
    handlers[PEN_OP_ZEROACC] = zeroacc;
    handlers[PEN_OP_ZEROSRC] = zerosrc;
    handlers[PEN_OP_CLEARDVALID] = cleardvalid;
    handlers[PEN_OP_GATESRCRST] = handlers[PEN_OP_CLREXPHIST] = pen_tensix_do_nothing;
}
