"""Tiny random checkpoints, written as transformers writes them."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file

SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for message in messages %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

# No size is a multiple of 32.
LLAMA = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 259,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 40,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "hidden_act": "silu",
    "tie_word_embeddings": False,
    "eos_token_id": 258,
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
GPT2 = {
    "model_type": "gpt2",
    "architectures": ["GPT2LMHeadModel"],
    "vocab_size": 259,
    "n_embd": 72,
    "n_layer": 2,
    "n_head": 2,
    "n_positions": 300,
    "layer_norm_epsilon": 1e-5,
    "bos_token_id": 256,
    "eos_token_id": 256,
}
QWEN3_5 = {key: value for key, value in LLAMA.items() if key != "rope_theta"} | {
    "model_type": "qwen3_5_text",
    "architectures": ["Qwen3_5ForCausalLM"],
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 0.25},
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 24,
    "linear_value_head_dim": 36,
    "linear_conv_kernel_dim": 4,
}
CONFIGS = {
    "llama": LLAMA,
    "llama_tied_with_biases": LLAMA
    | {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 12, "num_key_value_heads": 6},
    "llama3": LLAMA | {"head_dim": 32, "rope_scaling": LLAMA3_SCALING},
    "qwen2": LLAMA | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "head_dim": 12},
    "qwen3": LLAMA | {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]},
    "qwen3_5": QWEN3_5,
    "gpt2": GPT2,
}


def byte_tokenizer():
    """Token i is byte i, so a text's ids are its bytes."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    letters = {byte: chr(byte) for byte in printable} | {byte: chr(256 + i) for i, byte in enumerate(others)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": 256 + i, "content": text, "special": True, **flags} for i, text in enumerate(SPECIALS)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {letters[byte]: byte for byte in range(256)}, "merges": []},
    }


def attention_shapes(config):
    hidden, head, kind = config["hidden_size"], config["head_dim"], config["model_type"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    gated = kind == "qwen3_5_text"
    linears = {"q": (queries * (1 + gated), hidden), "k": (keys, hidden), "v": (keys, hidden), "o": (hidden, queries)}
    shapes = {}
    for letter, shape in linears.items():
        shapes[f"self_attn.{letter}_proj.weight"] = shape
        if config.get("attention_bias") or (kind == "qwen2" and letter != "o"):
            shapes[f"self_attn.{letter}_proj.bias"] = shape[:1]
    if kind.startswith("qwen3"):
        shapes |= {f"self_attn.{letter}_norm.weight": (head,) for letter in "qk"}
    return shapes


def delta_net_shapes(config):
    hidden, heads, width = config["hidden_size"], config["linear_num_value_heads"], config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * width
    return {
        "linear_attn.in_proj_qkv.weight": (channels, hidden),
        "linear_attn.in_proj_z.weight": (heads * width, hidden),
        "linear_attn.in_proj_b.weight": (heads, hidden),
        "linear_attn.in_proj_a.weight": (heads, hidden),
        "linear_attn.conv1d.weight": (channels, 1, config["linear_conv_kernel_dim"]),
        "linear_attn.dt_bias": (heads,),
        "linear_attn.A_log": (heads,),
        "linear_attn.norm.weight": (width,),
        "linear_attn.out_proj.weight": (hidden, heads * width),
    }


def llama_shapes(config):
    """The Qwens' too."""
    hidden, mlp, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    shapes = {"model.embed_tokens.weight": (vocabulary, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (vocabulary, hidden)
    for index, kind in enumerate(config.get("layer_types", ["full_attention"] * config["num_hidden_layers"])):
        layer = {f"{name}_layernorm.weight": (hidden,) for name in ("input", "post_attention")}
        layer |= attention_shapes(config) if kind == "full_attention" else delta_net_shapes(config)
        for name, shape in {"gate": (mlp, hidden), "up": (mlp, hidden), "down": (hidden, mlp)}.items():
            layer[f"mlp.{name}_proj.weight"] = shape
            if config.get("mlp_bias"):
                layer[f"mlp.{name}_proj.bias"] = shape[:1]
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return shapes


def gpt2_shapes(config):
    """Named as in the original checkpoint, without "transformer."."""
    n = config["n_embd"]
    layer = {"ln_1": (n,), "attn.c_attn": (n, 3 * n), "attn.c_proj": (n, n)}
    layer |= {"ln_2": (n,), "mlp.c_fc": (n, 4 * n), "mlp.c_proj": (4 * n, n)}
    modules = {f"h.{i}.{name}": shape for i in range(config["n_layer"]) for name, shape in layer.items()}
    shapes = {"wte.weight": (config["vocab_size"], n), "wpe.weight": (config["n_positions"], n)}
    for name, shape in (modules | {"ln_f": (n,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def random_weights(shapes, seed=0):
    """Large enough that every layer matters. Drawn from raw bits, which NumPy keeps the same in every version."""
    bits = np.random.PCG64(seed)
    weights = {}
    for name, shape in shapes.items():
        uniform = (bits.random_raw(shape) >> np.uint64(40)).astype(np.float32) / 2**23 - 1
        if len(shape) >= 2:
            weights[name] = uniform * np.float32(2.5 / np.sqrt(shape[0 if ".c_" in name else -1]))
        elif name.endswith("A_log"):
            weights[name] = uniform * 2 - 3  # so that some heads remember for a hundred tokens
        else:
            weights[name] = uniform / 2 + (0 if name.endswith("bias") else 1)
    return weights


def weights_for(config):
    weights = random_weights((gpt2_shapes if config["model_type"] == "gpt2" else llama_shapes)(config))
    if config["model_type"] == "qwen3_5_text":  # whose norms add the one themselves
        weights |= {name: w - 1 for name, w in weights.items() if "norm" in name and "linear_attn" not in name}
    return weights


def write_checkpoint(folder, config, weights):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(byte_tokenizer()))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": CHATML, "eos_token": SPECIALS[2]}))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_gguf(path, config, weights, keys=None):
    """A Llama or a Qwen, as llama.cpp's converter would write it in F32."""
    architecture, head = config["model_type"], config["head_dim"]
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*byte_tokenizer()["model"]["vocab"], "~~", *SPECIALS[1:]])
    writer.add_token_types([gguf.TokenType.NORMAL] * 257 + [gguf.TokenType.CONTROL] * 2)
    writer.add_token_merges(["~ ~"])  # the package writes no empty list
    writer.add_chat_template(CHATML)
    for key, value in (keys or {}).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config["num_hidden_layers"])
    for name, weight in weights.items():
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            weight = weight.reshape(-1, 2, head // 2, *weight.shape[1:]).swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
