// Each of these records a finding, and then takes everything so far to have finished.
#ifndef PEN_EMULATOR_CHECK_REPORT_H
#define PEN_EMULATOR_CHECK_REPORT_H

#include "emulator/check/coprocessor.h"

void pen_report_race(pen_hazard_checker *checker, const pen_record *earlier, const pen_record *later);
void pen_report_uninitialised(pen_hazard_checker *checker, const pen_record *read, uint32_t address);
void pen_report_out_of_bounds(pen_hazard_checker *checker, const pen_record *access, const char *place);

// The running instruction uses a row of Dest, which `problem`.
void pen_report_dest_row(pen_hazard_checker *checker, uint8_t tile, unsigned row, const char *problem);

// The running instruction `problem` `number`, which `earlier` `reason`.
void pen_report_instruction(pen_hazard_checker *checker, uint8_t tile, const pen_unit_work *earlier,
                            const char *problem, unsigned number, const char *reason) __attribute__((cold));

// A race between what `actor` does at `pc` and what `other` did at `other_pc`. The format is for the first line.
void pen_report_hazard(pen_hazard_checker *checker, pen_actor actor, uint32_t pc, pen_actor other, uint32_t other_pc,
                       const char *other_did, const char *format, ...) __attribute__((cold, format(printf, 7, 8)));

#endif
