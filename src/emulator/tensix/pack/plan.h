// From the packer's configuration words to a plan.
#ifndef PEN_EMULATOR_PACK_PLAN_H
#define PEN_EMULATOR_PACK_PLAN_H

#include "emulator/tensix/state.h"

enum { PEN_PACK_WHOLE_ROW = (1 << PEN_ROW_DATUMS) - 1 };

// Fills in `tensix->packer.plan` and notes what it was made from, or reports a setting that it cannot follow.
pen_tensix_result pen_pack_make_plan(pen_tensix *tensix, const uint32_t *config);

// A bit for each column that is kept in the tile's `row`th packed row.
uint32_t pen_pack_edge_mask(const uint32_t *config, unsigned row);

// The first row of Dest that a PACR reads with these counters, once the plan is made.
unsigned pen_pack_source_row(const pen_packer *packer, const uint32_t *config, const pen_adc_channel *adc);

#endif
