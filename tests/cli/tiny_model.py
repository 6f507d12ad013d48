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
YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 256}
QWEN3_MOE = LLAMA | {"model_type": "qwen3_moe", "architectures": ["Qwen3MoeForCausalLM"], "num_experts": 6}
QWEN3_MOE |= {"hidden_size": 64, "moe_intermediate_size": 32, "num_experts_per_tok": 3, "norm_topk_prob": True}
GRANITE_MOE = LLAMA | {"model_type": "granitemoe", "architectures": ["GraniteMoeForCausalLM"], "num_local_experts": 5}
GRANITE_MOE |= {"num_experts_per_tok": 2, "attention_multiplier": 0.1, "embedding_multiplier": 3.0, "head_dim": 12}
GRANITE_MOE |= {"residual_multiplier": 0.5, "logits_scaling": 1.25}
CONFIGS = {
    "llama": LLAMA,
    "llama_tied_with_biases": LLAMA
    | {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 12, "num_key_value_heads": 6},
    "llama3": LLAMA | {"head_dim": 32, "rope_scaling": LLAMA3_SCALING},
    "qwen2": LLAMA | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"], "head_dim": 12},
    "qwen3": LLAMA | {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]},
    "qwen3_5": QWEN3_5,
    "mistral_with_yarn": LLAMA
    | {"model_type": "mistral", "architectures": ["MistralForCausalLM"], "sliding_window": 50, "rope_scaling": YARN},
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


def mlp_shapes(config):
    hidden, mlp = config["hidden_size"], config.get("moe_intermediate_size", config["intermediate_size"])
    if experts := config.get("num_local_experts"):
        shapes = {"router.layer": (hidden,), "input_linear": (2 * mlp, hidden), "output_linear": (hidden, mlp)}
        return {f"block_sparse_moe.{name}.weight": (experts, *shape) for name, shape in shapes.items()}
    experts = config.get("num_experts")
    shapes = {"mlp.gate.weight": (experts, hidden)} if experts else {}
    for at in [f"mlp.experts.{i}." for i in range(experts)] if experts else ["mlp."]:
        for name, shape in {"gate": (mlp, hidden), "up": (mlp, hidden), "down": (hidden, mlp)}.items():
            shapes[f"{at}{name}_proj.weight"] = shape
            if config.get("mlp_bias"):
                shapes[f"{at}{name}_proj.bias"] = shape[:1]
    return shapes


def llama_shapes(config):
    """The Qwens' too."""
    hidden, vocabulary = config["hidden_size"], config["vocab_size"]
    shapes = {"model.embed_tokens.weight": (vocabulary, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (vocabulary, hidden)
    for index, kind in enumerate(config.get("layer_types", ["full_attention"] * config["num_hidden_layers"])):
        layer = {f"{name}_layernorm.weight": (hidden,) for name in ("input", "post_attention")}
        layer |= attention_shapes(config) if kind != "linear_attention" else delta_net_shapes(config)
        layer |= mlp_shapes(config)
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


GGUF_KEYS = {
    "num_experts": "expert_count",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "attention_multiplier": "attention.scale",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
    "full_attention_interval": "full_attention_interval",
}


def gguf_architecture(config):
    return {"qwen3_moe": "qwen3moe", "qwen3_5_text": "qwen35"}.get(config["model_type"], config["model_type"])


def gguf_settings(config):
    settings = {GGUF_KEYS[key]: value for key, value in config.items() if key in GGUF_KEYS}
    if config.get("rope_scaling") == YARN:
        settings |= {"rope.scaling.type": "yarn", "rope.scaling.factor": YARN["factor"]}
        settings["rope.scaling.original_context_length"] = YARN["original_max_position_embeddings"]
    if config["model_type"] == "qwen3_5_text":
        turned = config["head_dim"] // 4
        settings |= {"rope.dimension_count": turned, "rope.dimension_sections": [turned // 2 - 2, 1, 1, 0]}
        settings["ssm.inner_size"] = config["linear_num_value_heads"] * config["linear_value_head_dim"]
    return settings


def stack_experts(config, weights):
    """Each projection of all a layer's experts becomes one tensor."""
    stacked = {}
    for name, weight in weights.items():
        at = name.partition("block_sparse_moe")[0]
        if "input_linear" in name:
            gate, up = np.split(weight, 2, 1)
            stacked |= {at + "mlp.experts.gate_proj.weight": gate, at + "mlp.experts.up_proj.weight": up}
        elif "block_sparse_moe" in name:
            stacked[at + ("mlp.gate.weight" if "router" in name else "mlp.experts.down_proj.weight")] = weight
        elif "experts.0." in name:
            each = [weights[name.replace("experts.0.", f"experts.{i}.")] for i in range(config["num_experts"])]
            stacked[name.replace("experts.0.", "experts.")] = np.stack(each)
        elif "experts." not in name:
            stacked[name] = weight
    return stacked


def delta_net_for_gguf(config, name, weight):
    """The value heads take the key heads in turn, and the norms and the decay are ready to use."""
    if "linear_attn" not in name or "norm" in name:
        return name, weight + ("norm" in name and "linear_attn" not in name)
    keys, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    width = config["linear_value_head_dim"] if any(part in name for part in ("qkv", "_z", "conv", "out_")) else 1
    order = np.arange(heads * width).reshape(keys, -1, width).swapaxes(0, 1).ravel()
    if "out_proj" in name:
        return name, weight[:, order]
    first = len(weight) - len(order)
    weight = np.concatenate([weight[:first], weight[first:][order]])
    weight = -np.exp(weight) if "A_log" in name else weight[:, 0] if "conv" in name else weight
    return name.replace("dt_bias", "dt_proj.bias"), weight


def write_gguf(path, config, weights, keys=None, type_of=lambda name: None, **splitting):
    """As llama.cpp's converter would write it: in F32, but for the matrices that `type_of` gives a type."""
    architecture, head = gguf_architecture(config), config["head_dim"]
    writer = gguf.GGUFWriter(path, architecture, **splitting)
    keys = {f"{architecture}.{key}": value for key, value in gguf_settings(config).items()} | (keys or {})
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
    for key, value in keys.items():
        is_count = type(value) is int and value >= 0
        writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value))
    known = {name: known for known, name in gguf.MODEL_ARCH_NAMES.items()}[architecture]
    names = gguf.get_tensor_name_map(known, config["num_hidden_layers"])
    for name, weight in stack_experts(config, weights).items():
        if architecture == "qwen35":
            name, weight = delta_net_for_gguf(config, name, weight)
        if architecture in ("llama", "granitemoe") and ("q_proj" in name or "k_proj" in name):
            weight = weight.reshape(-1, 2, head // 2, *weight.shape[1:]).swapaxes(1, 2).reshape(weight.shape)
        kind = type_of(name) if weight.ndim > 1 else None
        data = gguf.quantize(weight, kind) if kind else np.ascontiguousarray(weight)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
