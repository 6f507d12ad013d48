"""Graphs built with ggml's own API, on the plug-in and the CPU together, against the CPU alone."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
from installed import NEEDED, PLUGIN, TOOLS

pytestmark = NEEDED

F32, F16, Q4_0, Q8_0, Q4_K, I32, BF16 = 0, 1, 2, 8, 12, 26, 30
WEIGHTS = 1  # a buffer's usage


class Context(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool)]


class Ggml:
    """`ggml.name(...)` calls ggml_name. Whole numbers and pointers pass as 64 bits, and floats as floats."""

    def __init__(self):
        self.library = ctypes.CDLL(str(TOOLS.parent / "lib/libggml.so"), ctypes.RTLD_GLOBAL)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PENROSE_DEVICE", "emu")
            self.backend_load(bytes(PLUGIN))
        self.card, self.cpu = (self.backend_init_by_name(name, None) for name in (b"Penrose0", b"CPU"))
        self.backend_cpu_set_n_threads(self.cpu, 1)

    def __getattr__(self, name):
        function = getattr(self.library, "ggml_" + name)
        function.restype = ctypes.c_int64
        kinds = {int: ctypes.c_int64, float: ctypes.c_float, np.ndarray: lambda array: array.ctypes}
        return lambda *given: function(*(kinds.get(type(value), lambda same: same)(value) for value in given))

    def read(self, tensor, dtype=np.float32):
        data = np.empty(self.nbytes(tensor), np.uint8)
        self.backend_tensor_get(tensor, data, 0, data.size)
        return data.view(dtype)

    def write(self, tensor, data, offset=0):
        self.backend_tensor_set(tensor, data, offset, data.nbytes)


class Graph:
    """`graph.name(...)` adds the op ggml_name. Its leaves lie on the first of the backends."""

    def __init__(self, ggml, *backends):
        self.ggml, self.backend, self.values = ggml, backends[0], {}
        self.leaves, self.context = (ggml.init(Context(1 << 22, None, True)) for _ in range(2))
        self.nodes = self.new_graph()
        self.scheduler = ggml.backend_sched_new(np.array(backends), None, len(backends), 2048, False, False)

    def __getattr__(self, name):
        return lambda *given: getattr(self.ggml, name)(self.context, *given)

    def leaf(self, values, kind=F32):
        tensor = self.ggml.new_tensor(self.leaves, kind, values.ndim, np.array(values.shape[::-1]))
        self.values[tensor] = values
        return tensor

    def place(self, *outputs):
        self.buffer = self.ggml.backend_alloc_ctx_tensors(self.leaves, self.backend)
        for tensor, values in self.values.items():
            self.ggml.write(tensor, values)
        for output in outputs:
            self.ggml.set_output(output)
            self.ggml.build_forward_expand(self.nodes, output)

    def run(self, *outputs):
        assert self.ggml.backend_sched_graph_compute(self.scheduler, self.nodes) & 0xFF == 0
        return [self.ggml.read(output) for output in outputs]


@pytest.fixture(scope="module")
def ggml():
    return Ggml()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def compare(ggml, build):
    """`build` gives the outputs. The second run replays the first one's programs, on the state that it left."""
    results = []
    for graph in Graph(ggml, ggml.card, ggml.cpu), Graph(ggml, ggml.cpu):
        outputs = build(graph)
        graph.place(*outputs)
        results.append(np.concatenate(graph.run(*outputs) + graph.run(*outputs)))
    np.testing.assert_allclose(*results, rtol=2e-4, atol=2e-4)


# Each takes and gives 6 rows of 40. The device takes the first of each pair, and leaves the second to the CPU.
MAKERS = [lambda g, x: g.scale(x, 0.75), lambda g, x: g.roll(x, 1, 0, 0, 0)]
IN_PLACE = [lambda g, x: g.clamp(x, -0.5, 0.5), lambda g, x: g.diag_mask_zero_inplace(x, 20)]
OTHERS = [
    lambda g, x: g.add(x, g.tanh(x)),
    lambda g, x: g.reshape_2d(g.cont(g.transpose(x)), 40, 6),
    lambda g, x: g.rms_norm_inplace(x, 0.1),
    lambda g, x: g.acc_inplace(x, g.leaf(normal(3, 7)), 160, 960, 960, 172),
    lambda g, x: g.set_2d(x, g.leaf(normal(2, 40)), 320, 160),
    lambda g, x: g.mul_mat(g.leaf(normal(40, 40) / 6), x),
]


@pytest.mark.parametrize("reader", MAKERS)
@pytest.mark.parametrize("change", IN_PLACE)
@pytest.mark.parametrize("maker", MAKERS)
def test_either_backend_may_work_in_place_on_the_others_result(ggml, maker, change, reader):
    compare(ggml, lambda g: [reader(g, change(g, maker(g, g.leaf(normal(6, 40)))))])


@pytest.mark.parametrize("change", IN_PLACE)
@pytest.mark.parametrize("backends", [("cpu", "card"), ("card", "cpu")])
def test_an_op_in_place_may_be_placed_apart_from_its_operand(ggml, change, backends):
    def build(g):
        made = g.scale(g.leaf(normal(6, 40)), 2.0)
        changed = change(g, made)
        for node, name in zip((made, changed), backends, strict=True):
            if g.backend == ggml.card and ggml.backend_supports_op(getattr(ggml, name), node) & 1:
                ggml.backend_sched_set_tensor_backend(g.scheduler, node, getattr(ggml, name))
        return [g.sqr(MAKERS[1](g, changed)), g.sqr(changed)]

    compare(ggml, build)


@pytest.mark.parametrize("rope", ["rope", "rope_inplace"])
def test_neox_rope_may_turn_part_of_a_head(ggml, rope):
    def build(g):
        node = getattr(g, rope)(g.leaf(normal(3, 2, 80)), g.leaf(np.int32([0, 7, 900]), I32), 20, 2)
        assert ggml.backend_supports_op(ggml.card, node) & 1
        return [node]

    compare(ggml, build)


@pytest.mark.parametrize("seed", range(20))
def test_random_chains(ggml, seed):
    def build(g):
        random, x, outputs = np.random.default_rng(seed), g.dup(g.leaf(normal(6, 40, seed=seed))), []
        for step in random.choice(MAKERS + IN_PLACE + OTHERS, 12):
            x = step(g, x)
            if random.random() < 0.2:
                outputs.append(g.neg(x))
                ggml.build_forward_expand(g.nodes, outputs[-1])
        return [*outputs, g.neg(x)]

    compare(ggml, build)


def test_part_of_a_state_is_updated_from_run_to_run(ggml):
    def build(g):
        state = g.leaf(normal(6, 40))
        part = g.view_2d(state, 10, 3, 320, 20)
        return [g.cont(g.cpy(g.scale(g.cont(part), 3.0), part)), g.neg(state)]

    compare(ggml, build)


@pytest.mark.parametrize("chosen", [0, 1])
def test_only_the_selected_branch_runs(ggml, chosen):
    graph = Graph(ggml, ggml.card, ggml.cpu)
    states = [graph.leaf(np.ones((2, 8), np.float32)) for _ in range(2)]
    branches = np.array([graph.scale_inplace(state, 5.0) for state in states])
    graph.place()
    ggml.build_forward_select(graph.nodes, branches, 2, chosen)
    assert [set(values) for values in graph.run(*states)] == [{5 if i == chosen else 1} for i in range(2)]


def test_rounding_takes_ties_away_from_zero(ggml):
    compare(ggml, lambda g: [g.round(g.leaf(np.float32([0.5, -0.5, 2.5, -2.5, 0.49999997, 2**23 + 1, 0])))])


@pytest.mark.parametrize("kind", [F32, F16, BF16, Q8_0, Q4_0, Q4_K])
def test_weights_read_back_as_they_were_written_and_may_be_replaced(ggml, kind):
    graph = Graph(ggml, ggml.card, ggml.cpu)
    weights = ggml.new_tensor_2d(graph.leaves, kind, 256, 8)
    product = graph.mul_mat(weights, graph.leaf(np.eye(256, dtype=np.float32)[:3].copy()))
    graph.place(product)
    ggml.backend_buffer_set_usage(graph.buffer, WEIGHTS)
    for seed in range(2):
        values, data = normal(8, 256, seed=seed), np.empty(ggml.nbytes(weights), np.uint8)
        ggml.quantize_chunk(kind, values, data, 0, 8, 256, None)
        ggml.write(weights, data)
        found = graph.run(product)[0].reshape(3, 8).T
        assert np.array_equal(ggml.read(weights, np.uint8), data)
        if kind in (F32, F16):
            assert np.array_equal(found, values[:, :3].astype(np.float16 if kind == F16 else np.float32))
        assert np.abs(found - values[:, :3]).max() < 0.4


@pytest.mark.parametrize("is_flash", [False, True])
@pytest.mark.parametrize("kind", [F16, Q8_0, Q4_0])
def test_a_cache_keeps_the_bytes_of_rows_that_are_not_written(ggml, kind, is_flash):
    graph = Graph(ggml, ggml.card, ggml.cpu)
    cache = ggml.new_tensor_2d(graph.leaves, kind, 64, 32)
    written = graph.set_rows(cache, graph.leaf(normal(1, 64)), graph.leaf(np.int32([5]), I32))
    row = graph.leaf(normal(1, 64))
    graph.place(
        graph.flash_attn_ext(row, written, written, None, 0.125, 0.0, 0.0) if is_flash else graph.mul_mat(written, row)
    )
    data = np.empty((32, ggml.nbytes(cache) // 32), np.uint8)
    ggml.quantize_chunk(kind, normal(32, 64, seed=1), data, 0, 32, 64, None)
    ggml.write(cache, data)
    after = graph.run(cache)[0].view(np.uint8).reshape(data.shape)
    assert list(np.flatnonzero((after != data).any(1))) == [5]


def test_integers_keep_every_bit(ggml):
    graph, values = Graph(ggml, ggml.card, ggml.cpu), np.int32([[2**31 - 1, -(2**31)], [2**24 + 1, -1]])
    turned = graph.cont(graph.transpose(graph.leaf(values, I32)))
    graph.place(turned)
    assert np.array_equal(graph.run(turned)[0].view(np.int32), values.T.ravel())


def test_a_sort_may_be_read_whole_and_in_part_by_either_backend(ggml):
    def build(g):
        scores = g.scale(g.leaf(normal(6, 40)), 2.0)
        order = g.argsort(scores, 1)
        assert ggml.backend_supports_op(ggml.card, order) & 1
        columns, best = g.reshape_3d(scores, 1, 40, 6), g.view_2d(order, 3, 6, 160, 0)
        wide = g.get_rows(g.leaf(normal(6, 40, 2)), best)
        return [g.get_rows(columns, order), g.get_rows(columns, best), wide]

    compare(ggml, build)


def test_equal_indices_may_come_to_differ(ggml):
    graph = Graph(ggml, ggml.card, ggml.cpu)
    tables = [graph.leaf(np.zeros((4, 8), np.float32)) for _ in range(2)]
    indices = [graph.leaf(np.int32([1]), I32) for _ in range(2)]
    row = graph.leaf(np.ones((1, 8), np.float32))
    graph.place(*(graph.set_rows(table, row, index) for table, index in zip(tables, indices, strict=True)))
    graph.run()
    ggml.write(indices[1], np.int32([3]))
    assert [list(table[::8]) for table in graph.run(*tables)] == [[0, 1, 0, 0], [0, 1, 0, 1]]


def chain(graph):
    """x, 2x, 4x and 8x, in memory that ggml's allocator does not get to reuse."""
    nodes = [graph.leaf(normal(4, 32))]
    for _ in range(3):
        nodes.append(graph.mul_mat(graph.leaf(2 * np.eye(32, dtype=np.float32)), nodes[-1]))
    return nodes


def test_an_eval_callback_reads_a_node_and_its_operands(ggml):
    graph, seen = Graph(ggml, ggml.card, ggml.cpu), []
    nodes = chain(graph)

    @ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_bool, ctypes.c_void_p)
    def callback(node, asks, _):
        seen.extend([] if asks else map(ggml.read, nodes[1:3]))
        return node == nodes[2]

    graph.place(nodes[-1])
    ggml.backend_sched_set_eval_callback(graph.scheduler, callback, None)
    graph.run()
    assert np.array_equal(seen, [normal(4, 32).ravel() * factor for factor in (2, 4)])


def test_tensors_with_memory_of_their_own_are_all_kept(ggml):
    graph = Graph(ggml, ggml.card, ggml.cpu)
    nodes = chain(graph)
    ggml.backend_alloc_ctx_tensors(graph.context, ggml.card)
    graph.place(nodes[-1])
    assert np.array_equal(graph.run(*nodes), [normal(4, 32).ravel() * factor for factor in (1, 2, 4, 8)])


def read_a_fused_tensor(graph):
    wide = graph.ggml.set_name(graph.repeat_4d(graph.leaf(normal(1, 32)), 32, 64, 1, 1), b"wide")
    graph.place(graph.neg_inplace(graph.sum_rows(wide)))
    graph.run(wide)


def view_the_cpus_work_in_place(graph):
    changed = graph.diag_mask_zero_inplace(graph.neg(graph.leaf(normal(6, 40))), 20)
    graph.place(graph.roll(graph.reshape_2d(changed, 6, 40), 1, 0, 0, 0))
    graph.run()


@pytest.mark.parametrize(
    ("misstep", "message"),
    [
        (read_a_fused_tensor, "wide was fused away"),
        (view_the_cpus_work_in_place, "before the CPU has run DIAG_MASK_ZERO"),
    ],
)
def test_a_read_that_would_give_stale_values_is_an_error(misstep, message):
    program = f"from test_graphs import *; g = Ggml(); {misstep.__name__}(Graph(g, g.card, g.cpu))"
    environment = os.environ | {"GGML_NO_BACKTRACE": "1", "PYTHONPATH": os.path.dirname(__file__)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and message in done.stderr
