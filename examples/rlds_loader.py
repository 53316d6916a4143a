"""Feed PyTorch's DataLoader from RLDS episodes: a random window of steps from each, decoded in workers.

python examples/rlds_loader.py tests/fixtures/tfds/episodes --split 'train[:90%]' --window 2

`tfproto show DATASET` lists the features of a dataset, from which to choose --image and --action.
"""

import argparse
import random
from functools import partial

import numpy as np
import torch
from torch.utils.data import DataLoader

from tfproto.formats import tfds


def random_window(steps: tfds.Steps, length: int) -> tfds.Steps:
    """Choose consecutive steps, without decoding any. An episode that is too short repeats its last step."""
    start = random.randint(0, max(len(steps) - length, 0))
    return steps[[min(position, len(steps) - 1) for position in range(start, start + length)]]


def collate(episodes: list[dict], window: int, paths: dict[str, str]) -> dict[str, torch.Tensor]:
    """Runs in a worker. Only the images in each window are decoded."""
    windows = [random_window(episode["steps"], window) for episode in episodes if len(episode["steps"])]
    batch = {}
    for name, path in paths.items():
        batch[name] = torch.from_numpy(np.array([steps[path] for steps in windows]))
    return batch


def loader(dataset: str, split: str, window: int, batch_size: int, image: str, action: str) -> DataLoader:
    paths = {"image": image.removeprefix("steps/"), "action": action.removeprefix("steps/")}
    episodes = tfds.open(dataset, split, features=[f"steps/{path}" for path in paths.values()])
    collate_windows = partial(collate, window=window, paths=paths)
    return DataLoader(episodes, batch_size, shuffle=True, collate_fn=collate_windows, num_workers=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="the folder or URL of a prepared dataset")
    parser.add_argument("--split", default="train")
    parser.add_argument("--window", type=int, default=8, help="the number of steps from each episode")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--image", default="steps/observation/image", help="the path of the camera's feature")
    parser.add_argument("--action", default="steps/action", help="the path of the feature to predict")
    for batch in loader(**vars(parser.parse_args())):
        print([list(batch["image"].shape), batch["action"].tolist()])  # A training step goes here.
