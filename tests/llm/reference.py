"""Forward passes in fp64 NumPy, which share nothing with Penrose, and the measures that results are held to."""

import numpy as np


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def perplexity(logits, ids):
    return np.exp(-log_softmax(logits.astype(np.float64))[np.arange(len(ids) - 1), ids[1:]].mean())


def mean_kl(expected, found):
    p, q = log_softmax(expected.astype(np.float64)), log_softmax(found.astype(np.float64))
    return (np.exp(p) * (p - q)).sum(-1).mean()


def rms_norm(x, weight, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weight


def rotate(heads, theta):
    """`heads` is [head, position, width]."""
    half = heads.shape[2] // 2
    angles = np.arange(heads.shape[1])[:, None] * theta ** (-np.arange(half) / half)
    x, y, cos, sin = heads[..., :half], heads[..., half:], np.cos(angles), np.sin(angles)
    return np.concatenate([x * cos - y * sin, y * cos + x * sin], -1)


def attend(q, k, v):
    k, v = (np.repeat(x, len(q) // len(x), 0) for x in (k, v))
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[2])
    weights = np.exp(log_softmax(np.where(np.tri(q.shape[1], dtype=bool), scores, -np.inf)))
    return (weights @ v).transpose(1, 0, 2).reshape(q.shape[1], -1)


def llama(config, weights, ids):
    def linear(x, name):
        return x @ weights[name + ".weight"].T + weights.get(name + ".bias", 0)

    def norm(x, name):
        return rms_norm(x, weights[name + ".weight"], config["rms_norm_eps"])

    def heads(x, name):
        return linear(x, name).reshape(len(ids), -1, config["head_dim"]).transpose(1, 0, 2)

    x = weights["model.embed_tokens.weight"][ids].astype(np.float64)
    for layer in range(config["num_hidden_layers"]):
        at = f"model.layers.{layer}."
        normed = norm(x, at + "input_layernorm")
        q, k, v = (heads(normed, f"{at}self_attn.{letter}_proj") for letter in "qkv")
        attended = attend(rotate(q, config["rope_theta"]), rotate(k, config["rope_theta"]), v)
        x = x + linear(attended, at + "self_attn.o_proj")
        normed = norm(x, at + "post_attention_layernorm")
        gate = linear(normed, at + "mlp.gate_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(normed, at + "mlp.up_proj"), at + "mlp.down_proj")
    return linear(norm(x, "model.norm"), "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head")
