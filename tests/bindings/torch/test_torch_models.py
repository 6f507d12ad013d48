"""Small versions of well-known models, and fine-tuning."""

import copy

import pytest
from compiled import DEVICE, compiled, error, penrose, torch
from small_models import build, small_config, tensors

nn, F = torch.nn, torch.nn.functional
transformers = pytest.importorskip("transformers")


@pytest.mark.parametrize("name", ["bert", "resnet", "vit", "dinov2", "detr", "whisper", "t5", "gpt2", "mixtral"])
@torch.no_grad()
def test_model(name):
    model, _, inputs = build("transformers", name)
    want = tensors(model(**inputs))
    assert max(map(error, tensors(compiled(model)(**inputs)), want)) < 1e-4
    if name in ("bert", "resnet", "gpt2"):
        inputs = {key: x.bfloat16() if x.is_floating_point() else x for key, x in inputs.items()}
        ours, theirs = (error(tensors(run(**inputs))[0], want[0]) for run in (compiled(model.bfloat16()), model))
        assert ours <= 2 * theirs


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate(cache):
    config = small_config("llama")
    config.initializer_range, config.eos_token_id, config.num_hidden_layers = 0.2, None, 1
    model, prompt = transformers.AutoModelForCausalLM.from_config(config).eval(), torch.tensor([[5, 9, 7]])
    want = model.generate(prompt, max_new_tokens=6, cache_implementation=cache)
    before = set(penrose.torch.programs())
    model.forward = torch.compile(model.forward, backend="penrose", fullgraph=True, options={"device": DEVICE})
    assert torch.equal(model.generate(prompt, max_new_tokens=6, cache_implementation=cache), want)
    assert len(set(penrose.torch.programs()) - before) == {"dynamic": 6, "static": 2}[cache]


def small_transformer():
    config = small_config("bert")
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0
    model, tokens = transformers.BertForSequenceClassification(config), torch.randint(3, 200, (4, 10))
    return model, lambda run: run(tokens, labels=tokens[:, 1] % 2).loss


def small_convolutional_net():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, stride=2, groups=2), nn.SiLU(), nn.Upsample(scale_factor=2, mode="bilinear")),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(64, 4)),
    )
    images = torch.randn(4, 3, 12, 12)
    return model, lambda run: F.cross_entropy(run(images), torch.arange(4))


@pytest.mark.parametrize("task", [small_transformer, small_convolutional_net])
def test_fine_tuning_follows_the_cpu(task):
    def train(model, run):
        optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
        for _ in range(20):
            optimizer.zero_grad()
            (loss := loss_of(run)).backward()
            optimizer.step()
            yield loss.item()

    plain, loss_of = task()
    model = copy.deepcopy(plain)
    want, got = list(train(plain, plain)), list(train(model, compiled(model)))
    worst = max(abs(a / b - 1) for a, b in zip(got, want, strict=True))
    print(f"the loss falls from {want[0]:.3f} to {want[-1]:.3f}, and differs by at most {worst:.1e}")
    assert want[-1] < 0.9 * want[0] and worst < 0.01
    torch.testing.assert_close(dict(model.named_buffers()), dict(plain.named_buffers()), atol=0.05, rtol=0.01)
