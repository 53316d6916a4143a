"""Feed PyTorch's DataLoader from RLDS episodes: a random window of steps from each, decoded in workers.

python examples/rlds_loader.py tests/fixtures/tfds/episodes --split 'train[:90%]' --window 2

Each step has an `action` and an `observation` with an `image`.
"""

import argparse
import random
from functools import partial

import numpy as np
import torch
from torch.utils.data import DataLoader

from tfproto.formats import tfds


def collate(episodes: list[dict], window: int) -> dict[str, torch.Tensor]:
    """Runs in a worker. Only the steps in each window are decoded, and a short episode repeats its last."""
    windows = []
    for steps in (episode["steps"] for episode in episodes if len(episode["steps"])):
        start = random.randint(0, max(len(steps) - window, 0))
        chosen = steps[start : start + window]
        windows.append(chosen + chosen[-1:] * (window - len(chosen)))
    arrays = {
        "image": np.array([[step["observation"]["image"] for step in steps] for steps in windows]),
        "action": np.array([[step["action"] for step in steps] for steps in windows]),
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def loader(dataset: str, split: str, window: int, batch_size: int) -> DataLoader:
    episodes = tfds.open(dataset, split)
    return DataLoader(
        episodes, batch_size, shuffle=True, collate_fn=partial(collate, window=window), num_workers=2
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="the folder or URL of a prepared dataset")
    parser.add_argument("--split", default="train")
    parser.add_argument("--window", type=int, default=8, help="the number of steps from each episode")
    parser.add_argument("--batch-size", type=int, default=32)
    for batch in loader(**vars(parser.parse_args())):
        print([list(batch["image"].shape), batch["action"].tolist()])  # A training step goes here.
