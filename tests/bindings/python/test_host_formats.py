import json

import numpy as np
import penrose
import pytest
from penrose import bench

VALUES = np.arange(6 * 40 * 70, dtype=np.float32).reshape(6, 40, 70) % 251


def plain_tiles(matrix):
    rows, cols = matrix.shape
    padded = np.pad(matrix, ((0, -rows % 32), (0, -cols % 32)))
    return padded.reshape(-1, 2, 16, padded.shape[1] // 32, 2, 16).transpose(0, 3, 1, 4, 2, 5).ravel()


VIEWS = {
    "rows 31 wide": VALUES[0, :, :31],
    "transposed": VALUES[1].T,
    "reversed": VALUES[2, ::-1, ::-3],
    "broadcast": np.broadcast_to(VALUES[3, 0], (33, 70)),
    "float64": VALUES[0].astype(np.float64),
    "float16": VALUES[0].astype(np.float16),
    "int64": VALUES[0].astype(np.int64),
    "big-endian": VALUES[0].astype(">f4"),
    "unaligned": np.frombuffer(b"x" + VALUES[0].tobytes(), np.float32, offset=1).reshape(40, 70),
}


@pytest.mark.parametrize("name", VIEWS)
def test_any_array_gives_its_tiles(name):
    array = VIEWS[name]
    assert np.array_equal(penrose.tilize(array, format="fp32").view(np.float32), plain_tiles(array))
    assert np.array_equal(penrose.untilize(penrose.tilize(array), array.shape), array)


@pytest.mark.parametrize("array", [VALUES[0, 0, 5], VALUES[0, 0], VALUES[::2], VALUES.reshape(2, 3, 40, 70)[:, ::-1]])
@pytest.mark.parametrize("format", ["bf16", "uint8", "int32"])
def test_any_rank_comes_back(array, format):
    tiles = penrose.tilize(array, format, order="rows")
    assert tiles.size == penrose.tiled_bytes(array.shape, format)
    assert np.array_equal(penrose.untilize(tiles.tobytes(), array.shape, format, order="rows"), array)


def test_out_is_filled_in_place():
    tiles, whole = np.empty(penrose.tiled_bytes((40, 70), "bfp8"), np.uint8), np.zeros((70, 80), np.float32)
    assert penrose.tilize(VALUES[0] % 100, format="bfp8", out=tiles) is tiles
    penrose.untilize(tiles, (40, 70), format="bfp8", out=whole.T[::2])
    assert np.array_equal(whole.T[::2], VALUES[0] % 100)
    assert not whole.T[1::2].any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: penrose.tilize(VALUES, "bfp9"), "no format 'bfp9'"),
        (lambda: penrose.tilize(VALUES, out=np.empty(10, np.uint8)), "room for"),
        (lambda: penrose.tilize(np.array([1j])), "real numbers"),
        (lambda: penrose.tilize(np.array([1 << 40]), "uint32"), "cannot hold"),
        (lambda: penrose.untilize(bytes(2047), (1, 1)), "too few"),
        (lambda: penrose.untilize(bytes(2048), (-1, 1)), "dimension is -1"),
        (lambda: penrose.untilize(bytes(2048), (2, 2), out=np.empty((2, 3), np.float32)), "must be"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(penrose.Error, match=words):
        call()


def test_the_benchmark_covers_both_sizes(capsys):
    bench.main(["--json", "--seconds=0"])
    rows = json.loads(capsys.readouterr().out)
    assert {row["shape"] for row in rows} == {"256x256", "4096x4096"}
    assert all(row["tilize_percent"] > 0 for row in rows)
