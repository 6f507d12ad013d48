"""The C API's structs and enums. tests/bindings/python/test_structs.py holds each to its header."""

import ctypes
from ctypes import POINTER, c_bool, c_char, c_char_p, c_double, c_float, c_int, c_size_t, c_ssize_t, c_void_p
from ctypes import c_uint8 as u8
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from typing import Any

MAX_RANK = 8
BUFFERS = 8
INFER_SHAPE, INFER_FORMAT = 1, 2

STATUSES = "ok argument range memory io format unsupported device deadlock timeout cancelled".split()  # noqa: SIM905
FORMATS = "fp32 bf16 fp16 bfp8 bfp4 bfp2 e4m3 e5m2 int8 uint8 uint16 int32 uint32 bool".split()  # noqa: SIM905
ORDERS = ["auto", "tiles", "tile_columns", "rows"]
MEMORIES = ["dram", "l1"]
FIDELITIES = ["full", "lofi", "hifi2", "hifi3", "hifi4", "weights", "ieee"]
REDUCTIONS = ["sum", "mean", "maximum", "minimum", "any", "all", "argmax", "argmin"]
RESIZE_MODES = ["nearest", "nearest-exact", "linear", "cubic"]


def struct(c_name: str, members: dict[str, Any]) -> Any:
    """A key lists the neighbouring members that have one type."""
    fields = [(name, kind) for names, kind in members.items() for name in names.split()]
    return type(c_name, (ctypes.Structure,), {"_fields_": fields})


Failure = struct("pen_error", {"status": c_int, "message": c_char * 2044})
Matrix = struct(
    "pen_matrix", {"data": c_void_p, "format": c_int, "rows cols": c_size_t, "row_stride col_stride": c_ssize_t}
)
Tiling = struct("pen_tiling", {"format order": c_int})
TiledSize = struct("pen_tiled_size", {"strips tiles_per_strip tiles strip_bytes bytes": c_size_t})

# Python only reads this one, and needs only its start.
ChipInfo = struct(
    "pen_chip_info", {"name": c_char * 256, "columns rows": u32, "column_x": u8 * 14, "row_y": u8 * 10, "banks": u32}
)
ShardOperand = struct(
    "pen_shard_operand", {"bytes_per_core": u64, "partitioned has_base": c_bool, "base": u64, "noc": u32}
)
ShardRequest = struct(
    "pen_shard_request",
    {"cores": u32, "operands": POINTER(ShardOperand), "operand_count": u32, "coords": c_int, "start end": u64},
)
ShardPiece = struct("pen_shard_piece", {"bank": u32, "endpoint": u8 * 2, "address source_offset": u64})

TensorSpec = struct(
    "pen_tensor_spec", {"rank": u32, "shape": c_size_t * MAX_RANK, "format order memory": c_int, "infer": u32}
)
Number = struct("pen_number", {"offset variable": u32})
Operand = struct("pen_operand", {"tensor": c_void_p, "scalar": c_double, "format": c_int})
MatmulOptions = struct(
    "pen_matmul_options",
    {
        "addend": c_void_p,
        "fidelity": c_int,
        "bf16_sums": c_bool,
        "cores": u32,
        "activation": c_int,
        "bias": c_void_p,
        "transpose_right": c_bool,
    },
)
Strided = struct("pen_strided", {"rank": u32, "shape strides": c_size_t * MAX_RANK, "offset": c_size_t})
ConvolutionOptions = struct(
    "pen_convolution_options",
    {
        "stride dilation padding": u32 * 2,
        "groups": u32,
        "transposed": c_bool,
        "output_padding": u32 * 2,
        "bias addend": c_void_p,
        "activation fidelity weight_format": c_int,
    },
)
PoolOptions = struct(
    "pen_pool_options",
    {"size stride dilation padding": u32 * 2, "ceil_mode adaptive count_padding": c_bool, "divisor": c_int},
)
ResizeOptions = struct(
    "pen_resize_options", {"size": u32 * 2, "mode": c_int, "align_corners": c_bool, "scale": c_double * 2}
)
Sampling = struct(
    "pen_sampling", {"temperature top_k top_p seed draw min_p repetition_penalty": Number, "seen": c_void_p}
)
AttentionOptions = struct("pen_attention_options", {"mask": c_void_p, "scale": c_float, "causal": c_bool, "heads": u32})
AttentionInputs = struct(
    "pen_attention_inputs",
    {"keys values": c_void_p, "width first": u32, "scale": c_float, "position": Number, "mask": c_void_p},
)
ConvOptions = struct("pen_conv_options", {"bias": c_void_p, "activation": c_int, "state": c_void_p, "position": Number})
Experts = struct("pen_experts", {"gate up down": c_void_p, "activation": c_int})
DeltaInputs = struct(
    "pen_delta_inputs",
    {
        "queries keys values log_decay beta state": c_void_p,
        "position": Number,
        "scale": c_float,
        "normalize heads_alternate": c_bool,
    },
)

Tiles = u32 * 9  # a pen_tiles, which Python only passes on
Buffer = struct("pen_buffer", {"layout page_tiles pages": u32})
ARGUMENT_KINDS = ("tensor", "float", "signed", "unsigned", "bool", "raw")
Argument = struct("pen_argument", {"name": c_char * 64, "kind": c_int, "offset bytes": u32})
Launch = struct(
    "pen_launch",
    {
        "kernel": c_void_p,
        "cores": u8 * 4,
        "buffers": Buffer * BUFFERS,
        "arguments": c_char_p,
        "argument_bytes": c_size_t,
    },
)

HubOptions = struct(
    "pen_hub_options", {"tokenizer_only settings_only": c_bool, "progress context": c_void_p, "cancel": POINTER(c_int)}
)
ModelOptions = struct(
    "pen_model_options", {"format": c_int, "context": u32, "progress progress_context": c_void_p, "cache_format": c_int}
)
ModelInfo = struct(
    "pen_model_info",
    {
        "architecture": c_char_p,
        "format": c_int,
        "layers vocabulary context position": u32,
        "matrix_bytes": u64,
        "cache_format": c_int,
    },
)
Sampler = struct(
    "pen_sampler",
    {"temperature": c_float, "top_k": u32, "top_p": c_float, "seed": u32, "min_p repetition_penalty": c_float},
)
Request = struct(
    "pen_request",
    {
        "text": c_char_p,
        "bytes": c_size_t,
        "messages variables": c_char_p,
        "stops": POINTER(c_char_p),
        "stop_count": c_size_t,
    },
)
Tokens = struct("pen_tokens", {"ids": POINTER(u32), "count capacity": c_size_t})
Piece = struct("pen_piece", {"token": u32, "text": c_void_p, "bytes fed": c_size_t, "end": c_int})
