"""Times the host's work for BERT-base and ResNet-50 in bf16: compiling, and each later call.

    python tests/bindings/torch/time_host.py

Times are the processor time of the calling thread. No program runs, since the emulator's time would swamp the rest.
"""

import collections
import statistics
import time

import transformers
from compiled import compiled, penrose, torch
from penrose.torch import executor, plan, weights

spent = collections.Counter()


def timed(owner, name, label):
    function = getattr(owner, name)

    def timing(*args, **kwargs):
        start = time.thread_time()
        try:
            return function(*args, **kwargs)
        finally:
            spent[label] += time.thread_time() - start

    setattr(owner, name, timing)


def measure(call):
    spent.clear()
    start = time.thread_time()
    call()
    return dict(spent, all=time.thread_time() - start)


@torch.no_grad()
def report(name, model, x):
    run = compiled(model.bfloat16().eval())
    first = measure(lambda: run(x))
    ours = first["checking"] + first["executor"]
    print(f"{name}: compiling takes {first['all']:.2f} s, of which {ours:.2f} s is Penrose's", end=" ")
    print(f"and {first['weights']:.2f} s of that the weights' upload")
    calls = [measure(lambda: run(x)) for _ in range(200)]
    whole, ours = (statistics.median(call[part] - call["copying"] for call in calls) for part in ("all", "executor"))
    print(f"{name}: beyond copying, a call takes {whole * 1e6:.0f} us, of which {ours * 1e6:.0f} us is Penrose's")
    second, third = (measure(lambda n=n: run(x[:n].clone()))["all"] for n in (4, 6))
    print(f"{name}: a second shape takes {second:.2f} s, and a third {third:.2f} s")


if __name__ == "__main__":
    penrose.Program.run = lambda program: program.device.call("pen_program_compile", program)
    plan.download = lambda tensor, shape, dtype: torch.empty(shape, dtype=dtype)
    penrose.Tensor.item = lambda tensor: 0
    timed(executor.Executor, "__init__", "checking")
    timed(executor.Executor, "__call__", "executor")
    timed(weights, "find", "weights")
    timed(plan, "upload", "copying")
    timed(plan, "download", "copying")
    report("BERT-base", transformers.BertModel(transformers.BertConfig()), torch.randint(1000, (8, 384)))
    resnet = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    report("ResNet-50", resnet, torch.randn(16, 3, 224, 224).bfloat16())
