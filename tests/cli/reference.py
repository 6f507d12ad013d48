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


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def split_heads(x, width):
    """From [position, head x width] to [head, position, width]."""
    return x.reshape(len(x), -1, width).transpose(1, 0, 2)


def join_heads(heads):
    return heads.transpose(1, 0, 2).reshape(heads.shape[1], -1)


def rope_frequencies(config):
    rope = config.get("rope_parameters", config)
    half = int(config["head_dim"] * rope.get("partial_rotary_factor", 1)) // 2
    plain = rope["rope_theta"] ** (-np.arange(half) / half)
    if not (scaling := config.get("rope_scaling")):
        return plain
    if scaling["rope_type"] == "yarn":
        turns = scaling["original_max_position_embeddings"] / (2 * np.pi * np.array([32, 1]))
        first, last = half * np.log(turns) / np.log(rope["rope_theta"])
        return plain * np.interp(np.arange(half), [max(np.floor(first), 0), np.ceil(last)], [1, 1 / scaling["factor"]])
    turns = scaling["original_max_position_embeddings"] * plain / (2 * np.pi)
    return plain * np.interp(
        turns, [scaling["low_freq_factor"], scaling["high_freq_factor"]], [1 / scaling["factor"], 1]
    )


def rotate(heads, frequencies):
    angles = np.arange(heads.shape[1])[:, None] * frequencies
    x, y, rest = np.split(heads, [len(frequencies), 2 * len(frequencies)], -1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([x * cos - y * sin, y * cos + x * sin, rest], -1)


def attend(q, k, v, scale=None, window=None):
    k, v = (np.repeat(x, len(q) // len(x), 0) for x in (k, v))
    scores = q @ k.transpose(0, 2, 1) * (scale or q.shape[2] ** -0.5)
    is_seen = np.tri(q.shape[1], dtype=bool) & ~np.tri(q.shape[1], k=-(window or q.shape[1]), dtype=bool)
    weights = np.exp(log_softmax(np.where(is_seen, scores, -np.inf)))
    return weights @ v


def delta_rule(q, k, v, log_decay, beta):
    q, k = (np.repeat(x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6), len(v) // len(x), 0) for x in (q, k))
    state, out = np.zeros((len(v), k.shape[2], v.shape[2])), np.empty_like(v)
    for t in range(v.shape[1]):
        state *= np.exp(log_decay[t])[:, None, None]
        surprise = v[:, t] - np.einsum("hk,hkv->hv", k[:, t], state)
        state += np.einsum("h,hk,hv->hkv", beta[t], k[:, t], surprise)
        out[:, t] = np.einsum("hk,hkv->hv", q[:, t], state) / np.sqrt(q.shape[2])
    return out


class Llama:
    """And its relatives."""

    def __init__(self, config, weights):
        self.config, self.weights = config, weights
        self.is_hybrid = config["model_type"] == "qwen3_5_text"
        self.closest_choice = np.inf  # for each token, the least by which an expert's score has missed being chosen

    def linear(self, x, name):
        return x @ self.weights[name + ".weight"].T + self.weights.get(name + ".bias", 0)

    def norm(self, x, name):
        return rms_norm(x, self.weights[name + ".weight"] + self.is_hybrid, self.config["rms_norm_eps"])

    def attention(self, x, at):
        q, k, v = (split_heads(self.linear(x, f"{at}{letter}_proj"), self.config["head_dim"]) for letter in "qkv")
        q, gate = (q[0::2], sigmoid(q[1::2])) if self.is_hybrid else (q, 1)
        if at + "q_norm.weight" in self.weights:
            q, k = self.norm(q, at + "q_norm"), self.norm(k, at + "k_norm")
        frequencies = rope_frequencies(self.config)
        q, k, scaling = rotate(q, frequencies), rotate(k, frequencies), self.config.get("rope_scaling", {})
        if scaling.get("rope_type") == "yarn":
            q = q * (1 + np.log(scaling["factor"]) / 10) ** 2
        heads = attend(q, k, v, self.config.get("attention_multiplier"), self.config.get("sliding_window"))
        return self.linear(join_heads(heads * gate), at + "o_proj")

    def gated_mlp(self, x, at):
        return self.linear(silu(self.linear(x, at + "gate_proj")) * self.linear(x, at + "up_proj"), at + "down_proj")

    def mlp(self, x, at):
        if "num_local_experts" in self.config:
            at += "block_sparse_moe."
            gate, up = np.split(x @ self.weights[at + "input_linear.weight"].mT, 2, -1)
            scores, each = (
                self.linear(x, at + "router.layer"),
                silu(gate) * up @ self.weights[at + "output_linear.weight"].mT,
            )
        elif "num_experts" in self.config:
            scores = self.linear(x, at + "mlp.gate")
            each = [self.gated_mlp(x, f"{at}mlp.experts.{i}.") for i in range(self.config["num_experts"])]
        else:
            return self.gated_mlp(x, at + "mlp.")
        ranked = np.pad(np.sort(scores), ((0, 0), (1, 0)), constant_values=-np.inf)
        ranked = ranked[:, ::-1][:, self.config["num_experts_per_tok"] - 1 :]
        self.closest_choice = np.minimum(self.closest_choice, ranked[:, 0] - ranked[:, 1])
        shares = np.exp(log_softmax(scores)) * (scores >= ranked[:, :1])
        if self.config.get("norm_topk_prob", True):
            shares /= shares.sum(-1, keepdims=True)
        return np.einsum("te,eth->th", shares, each)

    def delta_net(self, x, at):
        key_width, value_width = self.config["linear_key_head_dim"], self.config["linear_value_head_dim"]
        keys, taps = self.config["linear_num_key_heads"] * key_width, self.weights[at + "conv1d.weight"][:, 0].T
        padded = np.pad(self.linear(x, at + "in_proj_qkv"), ((len(taps) - 1, 0), (0, 0)))
        q, k, v = np.split(silu(sum(tap * padded[i : i + len(x)] for i, tap in enumerate(taps))), [keys, 2 * keys], -1)
        step = np.logaddexp(0, self.linear(x, at + "in_proj_a") + self.weights[at + "dt_bias"])
        gates = -np.exp(self.weights[at + "A_log"]) * step, sigmoid(self.linear(x, at + "in_proj_b"))
        heads = delta_rule(split_heads(q, key_width), split_heads(k, key_width), split_heads(v, value_width), *gates)
        normed = join_heads(rms_norm(heads, self.weights[at + "norm.weight"], self.config["rms_norm_eps"]))
        return self.linear(normed * silu(self.linear(x, at + "in_proj_z")), at + "out_proj")

    def logits(self, ids):
        x = self.weights["model.embed_tokens.weight"][ids].astype(np.float64)
        x, share = x * self.config.get("embedding_multiplier", 1), self.config.get("residual_multiplier", 1)
        for layer in range(self.config["num_hidden_layers"]):
            at = f"model.layers.{layer}."
            normed = self.norm(x, at + "input_layernorm")
            if at + "linear_attn.A_log" in self.weights:
                x = x + self.delta_net(normed, at + "linear_attn.")
            else:
                x = x + share * self.attention(normed, at + "self_attn.")
            x = x + share * self.mlp(self.norm(x, at + "post_attention_layernorm"), at)
        head = "model.embed_tokens" if self.config["tie_word_embeddings"] else "lm_head"
        return self.linear(self.norm(x, "model.norm"), head) / self.config.get("logits_scaling", 1)


def gpt2(config, weights, ids):
    def linear(x, name):
        return x @ weights[name + ".weight"] + weights[name + ".bias"]

    def norm(x, name):
        centred = x - x.mean(-1, keepdims=True)
        return rms_norm(centred, weights[name + ".weight"], config["layer_norm_epsilon"]) + weights[name + ".bias"]

    x = weights["wte.weight"][ids].astype(np.float64) + weights["wpe.weight"][: len(ids)]
    for at in (f"h.{layer}." for layer in range(config["n_layer"])):
        heads = split_heads(linear(norm(x, at + "ln_1"), at + "attn.c_attn"), config["n_embd"] // config["n_head"])
        x = x + linear(join_heads(attend(*np.split(heads, 3))), at + "attn.c_proj")
        y = linear(norm(x, at + "ln_2"), at + "mlp.c_fc")
        x = x + linear(y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))), at + "mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


def logits(config, weights, ids):
    """A row for each token."""
    return gpt2(config, weights, ids) if config["model_type"] == "gpt2" else Llama(config, weights).logits(ids)
