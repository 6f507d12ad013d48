"""Answers a question, with the weights and the KV cache on the device."""

import argparse

import penrose.torch  # noqa: F401 (only a checkout needs this: PyTorch finds an installed Penrose itself)
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question", nargs="?", default="What is the capital of France?")
parser.add_argument("--tokens", type=int, default=20)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
args = parser.parse_args()

# torch.compile(model).generate would call the model that it wraps, on the CPU. This compiles the model in place.
model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.bfloat16)
model.compile(backend="penrose")

tokenizer = AutoTokenizer.from_pretrained(args.model)
chat = [{"role": "user", "content": args.question}]
prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
model.generate(**prompt, max_new_tokens=args.tokens, cache_implementation="static", streamer=streamer)
