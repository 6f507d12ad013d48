"""Embeds sentences, and prints how alike each is to the first."""

import argparse

import penrose.torch  # noqa: F401 (only a checkout needs this: PyTorch finds an installed Penrose itself)
import torch
from transformers import AutoModel, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sentences", nargs="*", default=["A cat sleeps.", "The kitten is napping.", "Shares fell today."])
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
args = parser.parse_args()

model = AutoModel.from_pretrained(args.model, dtype=torch.bfloat16)
model = torch.compile(model, backend="penrose")

tokens = AutoTokenizer.from_pretrained(args.model)(args.sentences, padding=True, truncation=True, return_tensors="pt")
with torch.no_grad():
    hidden = model(**tokens).last_hidden_state.float()
embeddings = torch.nn.functional.normalize((hidden * tokens.attention_mask.unsqueeze(-1)).sum(1))
for sentence, cosine in zip(args.sentences, embeddings @ embeddings[0], strict=True):
    print(f"{cosine:5.2f}  {sentence}")
