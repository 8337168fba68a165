"""The architectures. Each has a frozen config dataclass with a `build_model` method.

The attribute names of modules and parameters are the `state_dict` keys of stored checkpoints.
"""

from nmt_baselines.models.convs2s import ConvS2SConfig
from nmt_baselines.models.miniformer import MiniFormerConfig
from nmt_baselines.models.rnn import RnnConfig
from nmt_baselines.models.transformer import TransformerConfig

ModelConfig = RnnConfig | ConvS2SConfig | TransformerConfig | MiniFormerConfig

ARCHITECTURES: dict[str, type[ModelConfig]] = {
    "rnn": RnnConfig,
    "convs2s": ConvS2SConfig,
    "transformer": TransformerConfig,
    "miniformer": MiniFormerConfig,
}
