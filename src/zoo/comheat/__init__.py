"""ComHeat (Chen et al., "HotVCom", 2024, https://arxiv.org/abs/2409.15196)."""
