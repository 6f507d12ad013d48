"""Prints the five likeliest classes of a picture."""

import argparse

import penrose.torch  # noqa: F401 (only a checkout needs this: PyTorch finds an installed Penrose itself)
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture")
parser.add_argument("--model", default="microsoft/resnet-50")
args = parser.parse_args()

model = AutoModelForImageClassification.from_pretrained(args.model, dtype=torch.bfloat16)
model = torch.compile(model, backend="penrose")

pixels = AutoImageProcessor.from_pretrained(args.model)(Image.open(args.picture).convert("RGB"), return_tensors="pt")
with torch.no_grad():
    logits = model(pixels.pixel_values.bfloat16()).logits[0]
for probability, index in zip(*logits.float().softmax(0).topk(5), strict=True):
    print(f"{probability:4.0%}  {model.config.id2label[int(index)]}")
