"""Sentence embeddings from a BERT encoder such as all-MiniLM-L6-v2, written with Penrose's tensors.

    python embed.py FOLDER "A first sentence." "A second one."

FOLDER has the model's config.json, model.safetensors and tokenizer.json. It prints the sentences' cosines.
The model is written as it would be in NumPy: the compiler finds the attention, and drops the reshapes around it.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import penrose
from penrose import Tensor
from safetensors.numpy import load_file
from tokenizers import Tokenizer


class Encoder:
    def __init__(self, device: penrose.Device, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = {
            name: device.tensor(values, "bf16", order="rows" if "word_embeddings" in name else "auto", frozen=True)
            for name, values in load_file(folder / "model.safetensors").items()
            if values.dtype.kind == "f"
        }

    def linear(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return penrose.add(x @ weight.T, bias)

    def norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.LayerNorm.weight"], self.weights[f"{name}.LayerNorm.bias"]
        return penrose.layer_norm(x, weight, bias, eps=self.config["layer_norm_eps"])

    def attend(self, x: Tensor, mask: Tensor, name: str) -> Tensor:
        batch, length, _ = x.shape
        q, k, v = (
            self.linear(x, f"{name}.{part}").reshape(batch, length, self.config["num_attention_heads"], -1)
            for part in ("query", "key", "value")
        )
        scores = q.permute(0, 2, 1, 3) @ k.permute(0, 2, 3, 1) * q.shape[-1] ** -0.5 + mask
        return (penrose.softmax(scores) @ v.permute(0, 2, 1, 3)).permute(0, 2, 1, 3).reshape(x.shape)

    def layer(self, x: Tensor, mask: Tensor, name: str) -> Tensor:
        attended = self.attend(x, mask, f"{name}.attention.self")
        x = self.norm(self.linear(attended, f"{name}.attention.output.dense") + x, f"{name}.attention.output")
        hidden = penrose.gelu(self.linear(x, f"{name}.intermediate.dense"))
        return self.norm(self.linear(hidden, f"{name}.output.dense") + x, f"{name}.output")

    def __call__(self, tokens: Tensor, is_real: Tensor) -> Tensor:
        """The mean over each sentence's real tokens. Both arguments are [sentences, length]; `is_real` is 1 or 0."""
        batch, length = tokens.shape
        words, places, types = (
            self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")
        )
        x = self.norm(penrose.embedding(tokens, words) + (places[:length] + types[0]), "embeddings")
        mask = ((is_real - 1) * 1e9).reshape(batch, 1, 1, length)
        for layer in range(self.config["num_hidden_layers"]):
            x = self.layer(x, mask, f"encoder.layer.{layer}")
        return (is_real.unsqueeze(1) @ x).squeeze(1) / is_real.sum(1, keepdim=True)


def embed(folder: Path, sentences: list[str], length: int) -> np.ndarray:
    """A vector of length 1 for each sentence, which is padded or cut to `length` tokens."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(length=length)
    tokenizer.enable_truncation(length)
    encodings = tokenizer.encode_batch(sentences)
    with penrose.open() as device:
        encoder = Encoder(device, folder)
        tokens = device.tensor([encoding.ids for encoding in encodings])
        is_real = device.tensor([encoding.attention_mask for encoding in encodings], "bf16")
        with device.record() as program:
            means = encoder(tokens, is_real)
        # The first run also prepares the weights. For more sentences, write the two inputs and run it again.
        program.run()
        vectors = means.numpy()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--length", type=int, default=128, help="in tokens")
    arguments = parser.parse_args()
    unit_vectors = embed(arguments.folder, arguments.sentences, arguments.length)
    print(np.round(unit_vectors @ unit_vectors.T, 3))
