"""Transcribes up to 30 seconds of speech."""

import argparse
import wave

import numpy as np
import penrose.torch  # noqa: F401 (only a checkout needs this: PyTorch finds an installed Penrose itself)
import torch
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recording", help="a WAV file with one channel of 16 bits at 16 kHz")
parser.add_argument("--language", default="en")
parser.add_argument("--model", default="openai/whisper-tiny")
args = parser.parse_args()

with wave.open(args.recording) as file:
    if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, 16000):
        parser.error("the recording must have one channel of 16 bits at 16 kHz: ffmpeg -ac 1 -ar 16000 converts it")
    if file.getnframes() > 30 * 16000:
        parser.error("the recording is longer than 30 seconds")
    samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768

# generate calls the encoder once and the model for each token, so both are compiled, in place.
model = AutoModelForSpeechSeq2Seq.from_pretrained(args.model, dtype=torch.bfloat16)
model.get_encoder().compile(backend="penrose")
model.compile(backend="penrose")

processor = AutoProcessor.from_pretrained(args.model)
features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features.bfloat16()
tokens = model.generate(features, language=args.language, cache_implementation="static")
print(processor.decode(tokens[0], skip_special_tokens=True).strip())
