"""A tiny network of someone else's, with its model.json."""

import json

import numpy as np
import torch

from support.scans import phantom, write_scan

CODE = """
import pathlib
import torch
from torch import nn

(pathlib.Path(__file__).parent / "imported").touch()


class Net(nn.Module):
    '''Returns two full-size maps, and one at half size.'''

    def __init__(self, channels=1, quirk=None):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(channels, 24, 3, padding=1), nn.Dropout(0.5))
        self.first, self.second = nn.Conv2d(24, 1, 1), nn.Conv2d(24, 1, 1)
        self.unused, self.flat, self.quirk = nn.ReLU(), nn.Flatten(), quirk

    def forward(self, x):
        features = self.stem(x)
        self.flat(features)
        if self.quirk == "view":
            features = features.view(1, -1).view(features.shape)
        if self.quirk == "numpy":
            features = torch.from_numpy(features.numpy())
        first, second = self.first(features), self.second(features)
        if self.quirk == "probabilities":
            first = first.sigmoid()
        return first, second, nn.functional.avg_pool2d(first, 2)
"""


def network(seed=0, **arguments):
    names = {"__file__": "", "__name__": __name__}
    exec(CODE.replace(".touch()", ""), names)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return names["Net"](**arguments).eval()


def write_model(folder, *, steps=None, code=CODE, **fields):
    """`fields` and `steps` replace those of the description and its preprocessing."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tiny_net.py").write_text(code)
    content = {
        "format": 1,
        "network": {"kind": "entry point", "call": "tiny_net:Net"},
        "members": [{"weights": "0.pt"}, {"weights": "1.pt"}],
        "structures": [{"name": "Spot"}],
        "activation": "sigmoid",
        "final": [0, 1],
        "preprocessing": {
            "channels": [{"name": "grey", "normalization": "z-score"}],
            "resize": [24, 32],
        }
        | (steps or {}),
    } | fields
    for seed in (0, 1):
        module = network(seed, channels=len(content["preprocessing"]["channels"]))
        torch.save(module.state_dict(), folder / f"{seed}.pt")
    (folder / "model.json").write_text(json.dumps(content))
    return folder


def with_arguments(**arguments):
    return {"kind": "entry point", "call": "tiny_net:Net", "arguments": arguments}


def write_slice(path):
    return write_scan(path, phantom((1, 40, 50)).astype(np.uint8))
