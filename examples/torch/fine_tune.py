"""Teaches an encoder to tell praise from complaints. The device runs both passes, and the host the optimizer."""

import argparse

import penrose.torch  # noqa: F401 (only a checkout needs this: PyTorch finds an installed Penrose itself)
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

REVIEWS = {"I loved it.": 1, "What a waste of time.": 0, "A wonderful film.": 1, "It was dreadful.": 0}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
args = parser.parse_args()

torch.manual_seed(0)
model = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=2).train()
model.base_model.embeddings.requires_grad_(False)
model = torch.compile(model, backend="penrose")

batch = AutoTokenizer.from_pretrained(args.model)(list(REVIEWS), padding=True, return_tensors="pt")
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)
for step in range(args.steps):
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(**batch, labels=torch.tensor(list(REVIEWS.values()))).loss
    loss.backward()
    optimizer.step()
    print(f"step {step + 1}: loss {loss.item():.3f}")
