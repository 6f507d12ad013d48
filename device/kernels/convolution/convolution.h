// What the host tells the two convolution kernels. Sizes count tiles. docs/convolution.md has a drawing.
//
// A convolution is a product whose left operand is gathered. Its right operand has a matrix of input by output channels
// for each group and tap. Sums run over the chunks of channels, and within each over the taps, whatever the plan.
#ifndef PEN_KERNELS_CONVOLUTION_H
#define PEN_KERNELS_CONVOLUTION_H

#include "device/kernels/convolution/im2col.h"
#include "device/kernels/matmul/matmul.h"
#include "device/kernels/matmul/matmul_ieee.h"

// The other circular buffers are the matmul's.
enum { PEN_CONVOLUTION_RING = PEN_MATMUL_PARTIAL };

typedef enum {
    PEN_DENSE,
    PEN_BANDED,  // a column of the output's tiles needs only the same column of the input's, and has one row of weights
                 // a tap
    PEN_MAXIMUM, // the same with no weights, for the kernel that pools
} pen_convolution_kind;

// A *team* is some whole columns of cores. It takes one *panel* of the weights at a time: `width` columns of one group.
// Its first core reads the panel and multicasts it, and the others divide the output's rows.
typedef struct {
    uint32_t teams;
    uint32_t share;         // rows that a core has
    uint16_t height, width; // of a block, which Dest holds
    uint16_t page_taps;     // a page of either operand has so many taps of one chunk
    uint8_t keeps_panel;    // L1 holds a whole panel, which then travels once for all rounds
    uint8_t whole_dest;
    uint8_t follows_shards; // there is one team, of all cores, and each has the rows of its shard of the output
    uint8_t in_place;       // the tensors that the compute threads then use where they lie
} pen_convolution_plan;

// A *patch* is some rows of the padded images, in a plane for each 16 channels of a chunk. The unpacker takes the
// windows straight from it: see windows.h. It is a page of the left buffer, and serves a *span* of blocks.
typedef struct {
    uint32_t rows;       // of each plane; 0 if the movers gather each tap's tiles instead
    uint32_t row_pixels; // a multiple of the stride
    uint32_t image_rows; // that the windows of one image span
    uint16_t span;
    uint8_t is_kept; // L1 holds all of a core's patches, which then serve every panel
} pen_patches;

// The instructions for the pieces of a block must fit the replay buffer, or with a stride a list. The first two are how
// far an UNPACR, and an instruction that does only that, can move the output's counter.
enum { PEN_UNPACK_MOST_ROWS = 3, PEN_INCREMENT_MOST_ROWS = 7, PEN_PIECE_SLOTS = 32, PEN_MOST_STRIDED_PIECES = 36 };

enum { PEN_MOST_WEIGHT_PAGES = 64 }; // in their buffer

enum { PEN_LEFT_IN_PLACE = 1, PEN_ADDEND_IN_PLACE = 2, PEN_OUT_IN_PLACE = 4 };

typedef struct {
    pen_product product; // its `left` is the input
    pen_im2col source;
    pen_convolution_plan plan;
    pen_patches patches;
    uint32_t covering_tap; // one that has every input pixel, so that no other needs checking; else UINT32_MAX
    uint8_t passes, checks, packs_relu, right_is_settled; // as for the matmul
    uint8_t pairs_taps;                                   // there are at most 16 channels, and a tile has two taps
    uint8_t kind;                                         // a pen_convolution_kind
} pen_convolution_args;

// On the SFPU. `sums.product.left` has the layout of the input and the depth of the whole sum. Each mover has one page
// of PEN_IEEE_LEFT: half a tile, and after that its ring.
typedef struct {
    pen_matmul_ieee_args sums;
    pen_im2col source;
} pen_convolution_ieee_args;

#endif
