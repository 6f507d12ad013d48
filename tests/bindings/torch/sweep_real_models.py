"""Runs well-known models from their real weights, each as one graph, and compares them with PyTorch's CPU.

    python tests/bindings/torch/sweep_real_models.py [--bf16] [NAME...]

An error is the largest over an output, as a share of that output's largest value in fp32 on the CPU. The limit is 1e-3
in fp32, and in bf16 twice the error of the CPU's own bf16.
"""

import argparse
import sys
import time
import warnings

import transformers
from compiled import DEVICE, compiled, error, torch
from small_models import tensors

SENTENCES = ["The chip multiplies tiles of numbers.", "Paris is in France."]


def text(repository):
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(SENTENCES, padding=True, return_tensors="pt"))


def text_to_text(repository):
    inputs = text(repository)
    return inputs | {"decoder_input_ids": inputs["input_ids"][:, :4].clone()}


def picture(repository):
    """Smooth patches of colour, with some grain."""
    patches = torch.nn.functional.interpolate(torch.randn(1, 3, 7, 7), size=224, mode="bicubic")
    return {"pixel_values": patches + 0.1 * torch.randn_like(patches)}


def speech(repository):
    seconds = torch.arange(32000) / 16000
    wave = torch.sin(2000 * seconds**2) * torch.sin(9 * seconds) + 0.01 * torch.randn(32000)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(repository)
    features = extractor(wave.numpy(), sampling_rate=16000, return_tensors="pt")
    return dict(features, decoder_input_ids=torch.tensor([[50258, 50259, 50359, 50363]]))


MODELS = {
    "all-MiniLM-L6-v2": ("sentence-transformers", "AutoModel", text),
    "bert-base-uncased": ("google-bert", "AutoModelForMaskedLM", text),
    "resnet-50": ("microsoft", "AutoModelForImageClassification", picture),
    "vit-base-patch16-224": ("google", "AutoModelForImageClassification", picture),
    "dinov2-small": ("facebook", "AutoModel", picture),
    "detr-resnet-50": ("facebook", "AutoModelForObjectDetection", picture),
    "whisper-tiny": ("openai", "AutoModelForSpeechSeq2Seq", speech),
    "t5-small": ("google-t5", "AutoModelForSeq2SeqLM", text_to_text),
    "gpt2": ("openai-community", "AutoModelForCausalLM", text),
    "SmolLM2-135M-Instruct": ("HuggingFaceTB", "AutoModelForCausalLM", text),
}


def generated(model, inputs, on_device):
    """The logits of each step. Every run is made to follow the tokens that the first one chose."""
    if on_device:
        model.forward = torch.compile(model.forward, backend="penrose", fullgraph=True, options={"device": DEVICE})
    prompt, chosen = inputs["input_ids"][1:, :3], inputs.get("chosen")
    result = model.generate(
        prompt,
        max_new_tokens=4,
        do_sample=False,
        cache_implementation="static",
        output_logits=True,
        return_dict_in_generate=True,
        prefix_allowed_tokens_fn=chosen and (lambda _, so_far: [chosen[len(so_far)]]),
    )
    inputs["chosen"] = result.sequences[0].tolist()
    return [torch.cat(result.logits)]


@torch.no_grad()
def errors(name, only_bf16):
    """For each type, and each output: our error and the CPU's."""
    publisher, kind, make_inputs = MODELS[name]
    torch.manual_seed(0)
    inputs, want = make_inputs(f"{publisher}/{name}"), None

    def outputs(model, on_device):
        if name.startswith("SmolLM2"):
            return generated(model, inputs, on_device)
        given = {key: x.to(model.dtype) if x.is_floating_point() else x for key, x in inputs.items()}
        return tensors((compiled(model) if on_device else model)(**given))

    for dtype in torch.float32, torch.bfloat16:
        torch.compiler.reset()
        model = getattr(transformers, kind).from_pretrained(f"{publisher}/{name}", dtype=dtype).eval()
        theirs = outputs(model, False)
        want = want or theirs
        if only_bf16 and dtype is torch.float32:
            continue
        yield dtype, [(error(a, c), error(b, c)) for a, b, c in zip(outputs(model, True), theirs, want, strict=True)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bf16", action="store_true", help="leave out fp32, which is slow on the emulator")
    parser.add_argument("names", nargs="*", default=list(MODELS))
    options, failures = parser.parse_args(), 0
    for name in options.names:
        start = time.process_time()
        try:
            for dtype, pairs in errors(name, options.bf16):
                passed = all(ours <= (1e-3 if dtype is torch.float32 else 2 * theirs) for ours, theirs in pairs)
                shown = ", ".join(f"{ours:.1e}" + (f" (CPU {theirs:.1e})" if theirs else "") for ours, theirs in pairs)
                outcome = f"{'passed' if passed else 'WRONG'} {shown}"
                print(f"{name} in {dtype}: {outcome} ({time.process_time() - start:.0f} s)", flush=True)
                failures += not passed
        except Exception as failure:
            print(f"{name}: FAILED {type(failure).__name__}: {str(failure)[:2000]}", flush=True)
            failures += 1
    sys.exit(failures > 0)
