import pytest
import torch
from transformers import Idefics3VisionConfig, Idefics3VisionTransformer

from modeling_evqa.merging_evqa import merge_pairs, merging_patches
from tests.tiny import SIZES


def test_the_cheapest_pair_merges_into_its_weighted_mean():
    # 0 and 1 are nearer than 10 and 12, but stand for so many patches that merging them costs 4.5 against 3.
    tokens, sizes = torch.tensor([[0.0], [1], [10], [12], [50]]), torch.tensor([9.0, 9, 3, 1, 1])
    merged, new_sizes, places = merge_pairs(tokens, sizes, 1)
    assert merged[places, 0].tolist() == pytest.approx([0, 1, 10.5, 10.5, 50])
    assert new_sizes[places].tolist() == [9, 9, 4, 4, 1]


@torch.no_grad()
def test_merging_identical_patches_changes_nothing():
    torch.manual_seed(0)
    config = Idefics3VisionConfig(**SIZES | {"num_hidden_layers": 7}, image_size=64, patch_size=8)
    tower = Idefics3VisionTransformer(config).eval()
    tower.embeddings.position_embedding.weight.zero_()
    pixels = torch.zeros(2, 3, 64, 64)
    pixels[..., :8, :24] = torch.randn(2, 3, 8, 24)
    expected, lengths = tower(pixels).last_hidden_state, []
    tower.encoder.layers[-1].mlp.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    with merging_patches(tower):
        torch.testing.assert_close(tower(pixels).last_hidden_state, expected, atol=1e-4, rtol=0)
    tower(pixels)
    assert lengths == [24, 64]
