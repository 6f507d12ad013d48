"""Builds architectures small, with random weights, and gives each an input."""

import contextlib
import importlib
import inspect

from compiled import torch
from torch.utils._pytree import tree_leaves

# A transformers configuration takes those of these that it has.
SMALL = {
    64: "hidden_size d_model n_embd dim embedding_size word_embed_proj_dim pooler_hidden_size",
    96: "intermediate_size d_ff ffn_dim hidden_dim encoder_ffn_dim decoder_ffn_dim ffn_hidden_size",
    2: """num_hidden_layers num_layers num_decoder_layers n_layer n_layers encoder_layers decoder_layers
          num_attention_heads num_heads n_head n_heads encoder_attention_heads decoder_attention_heads
          num_key_value_heads num_local_experts""",
    32: "head_dim d_kv image_size",
    8: "patch_size rotary_dim",
    200: "vocab_size decoder_vocab_size",
}
STAGES = {"depths": [1, 1, 1, 1], "hidden_sizes": [16, 32, 48, 64], "image_size": 64}
SWIN = {"depths": [2, 1], "num_heads": [1, 2], "embed_dim": 32, "window_size": 4, "patch_size": 4, "image_size": 32}
WAVES = {"conv_dim": [32] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
PARTICULAR = {
    "audio-spectrogram-transformer": {"max_length": 40, "num_mel_bins": 32},
    "big_bird": {"attention_type": "original_full"},
    "codegen": {"n_head": 4},
    "convnext": STAGES | {"patch_size": 4},
    "convnextv2": STAGES | {"patch_size": 4},
    "detr": {"num_queries": 10},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "hubert": WAVES,
    "mobilebert": {"embedding_size": 32, "intra_bottleneck_size": 32},
    "mobilenet_v2": {"depth_multiplier": 0.25, "image_size": 64},
    "mobilevit": {
        "hidden_sizes": [16, 24, 32],
        "neck_hidden_sizes": [8, 8, 16, 24, 32, 32, 64],
        "patch_size": 2,
        "image_size": 64,
    },
    "poolformer": STAGES,
    "regnet": STAGES | {"groups_width": 8},
    "resnet": STAGES,
    "segformer": STAGES | {"num_attention_heads": [1, 1, 2, 2]},
    "swin": SWIN,
    "swinv2": SWIN,
    "wav2vec2": WAVES,
    "whisper": {"max_source_positions": 20, "num_mel_bins": 16},
    "yolos": {"image_size": [32, 48], "num_detection_tokens": 4},
}


def small_config(name):
    transformers = importlib.import_module("transformers")
    kind = transformers.CONFIG_MAPPING[name]
    accepted = inspect.signature(kind).parameters
    settings = {key: value for value, keys in SMALL.items() for key in keys.split() if key in accepted}
    settings |= {key: 1 for key in accepted if key.endswith("_token_id")}
    if name == "detr":
        settings["backbone_config"] = transformers.ResNetConfig(out_features=["stage4"], **STAGES)
    return kind(**settings | PARTICULAR.get(name, {}))


def from_transformers(name):
    config = small_config(name)
    model = importlib.import_module("transformers").AutoModel.from_config(config)
    tokens, mask = torch.randint(3, 200, (2, 12)), torch.tensor([[1] * 12, [1] * 9 + [0] * 3])
    accepted = inspect.signature(model.forward).parameters
    if "pixel_values" in accepted:
        size = 64 if name == "detr" else config.image_size
        inputs = {"pixel_values": torch.randn(1, 3, *([size] * 2 if isinstance(size, int) else size))}
    elif "input_features" in accepted:
        inputs = {"input_features": torch.randn(2, 16, 40)}
    elif "input_values" in accepted:
        inputs = {"input_values": torch.randn((1, 40, 32) if "spectrogram" in name else (1, 2000))}
    else:
        inputs = {"input_ids": tokens, "attention_mask": mask}
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = tokens[:, :5].clone()
    return model, (), inputs


def from_torchvision(name):
    settings = {
        "googlenet": {"init_weights": False, "aux_logits": False},
        "lraspp_mobilenet_v3_large": {"weights_backbone": None},
    }
    model = importlib.import_module("torchvision").models.get_model(name, num_classes=10, **settings.get(name, {}))
    return model, (torch.randn(1, 3, *[64 if name == "alexnet" else 32] * 2),), {}


def from_timm(name):
    create = importlib.import_module("timm").create_model
    model = None
    with contextlib.suppress(TypeError):
        model = create(name, num_classes=10, img_size=64)
    return model or create(name, num_classes=10), (torch.randn(1, 3, 64, 64),), {}


def build(library, name):
    """The model, and its arguments by position and by name."""
    torch.manual_seed(0)
    model, args, kwargs = globals()[f"from_{library}"](name)
    with torch.no_grad():
        for parameter in model.parameters():  # many start as zeros, which would hide whole branches
            if parameter.ndim == 1:
                parameter.add_(torch.randn_like(parameter) * 0.1)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.running_mean.normal_(0, 0.1)
                module.running_var.uniform_(0.5, 1.5)
    return model.eval(), args, kwargs


def tensors(outputs):
    return [x for x in tree_leaves(outputs) if isinstance(x, torch.Tensor) and x.is_floating_point()]
