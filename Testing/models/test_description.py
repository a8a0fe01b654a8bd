"""Every mistake in a hand-written model.json is named."""

import json
import re

import pytest
import torch
from safetensors.torch import save_file

from holistic_consistency.core.errors import ModelError
from holistic_consistency.demo.files import MODEL_FOLDER
from holistic_consistency.models.described.description import Description
from holistic_consistency.models.loading import load_model
from support.described_models import CODE, network, with_arguments, write_model

GREY = {"name": "grey", "normalization": "z-score"}
TILED = {"channels": [GREY], "patch_size": [8, 8]}


def head(output, alignment="centred", stride=(2, 2)):
    return {"heads": [{"output": output, "alignment": alignment, "stride": stride}]}


def channel(**fields):
    return {"steps": {"channels": [GREY | fields]}}


def entry(call):
    return {"network": {"kind": "entry point", "call": call}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"haeds": []}, "haeds is not a known field (did you mean heads?)"),
        ({"structures": [{"name": "a", "colour": "red"}]}, "structures[0].colour is not a known"),
        ({"structures": [{"name": "a", "color": "red"}]}, "structures[0].color must be written"),
        ({"structures": [{"name": "a", "value": True}]}, "structures[0].value must be a valid int"),
        ({"structures": [{"name": "a", "labels": [2]}]}, "structures[0].labels must"),
        ({"structures": [{"name": "a"}, {"name": "A"}]}, "structures[1] has the same name"),
        ({"structures": [{"name": "a"}, {"name": "b", "value": 1}]}, "has the same value"),
        ({"format": "1"}, "format must be a whole number"),
        ({"structures": [{"name": "a\nb"}]}, "structures[0].name must be one line of text"),
        ({"format": 2}, "has format 2"),
        ({"activation": "Sigmoid"}, "activation must be 'softmax' or 'sigmoid'"),
        ({"based_on": "../pvt"}, "based_on must be one of hsnet, inf-net, polyp-pvt"),
        ({"members": []}, "members must have at least 1 item"),
        ({"members": [{"weights": "0.pt"}, {"weights": "./0.pt"}]}, "members[1] has the same"),
        ({"members": [{"weights": "7.pt"}]}, "members[0].weights names"),
        ({"network": {"call": "a:b"}}, "network.kind is missing"),
        ({"network": {"kind": "onnx"}}, "network.kind must be one of"),
        ({"network": {"kind": "exported", "call": "a:b"}}, "network.call is not a known field"),
        ({"network": {"kind": "unet", "shape": {"width": 1}}}, "network.shape.width is not a"),
        ({"network": {"kind": "exported"}, "dropout": {"after": ["a"]}}, "dropout is only for"),
        (entry("tiny_net.py:Net"), "network.call must be module:name"),
        (entry("absent_net:Net"), "No module named 'absent_net'"),
        (entry("collections:OrderedDict"), "It must give a torch.nn.Module"),
        ({"code": "raise SystemExit(2)"}, "network.call tiny_net:Net failed (SystemExit"),
        ({"network": with_arguments(width=3)}, "network.arguments"),
        ({"network": with_arguments(channels=2)}, "don't fit the network"),
        ({"source": "elsewhere"}, "source names"),
        ({"steps": {"resize": ["24", 32]}}, "preprocessing.resize[0] must be a valid integer"),
        ({"steps": {"spacing": [1, 1]}}, "preprocessing.spacing is not used with resize"),
        ({"steps": {"mirror_axes": [2]}}, "preprocessing.mirror_axes must hold axes from 0 to 1"),
        ({"steps": {"orientation": "RAX"}}, "preprocessing.orientation must"),
        ({"preprocessing": TILED}, "preprocessing.spacing is missing"),
        ({"preprocessing": TILED | {"spacing": [1, 1, 1]}}, "spacing must have 2 numbers"),
        (channel(mean=3), "preprocessing.channels[0].mean is not used"),
        (channel(normalization="fixed", mean=3), "preprocessing.channels[0].std is missing"),
        (channel(normalization="fixed-rgb", mean=124, std=58), "on a scale of 0 to 1"),
        ({"steps": {"channels": [GREY, GREY]}, "network": with_arguments(channels=2),
          "code": CODE.replace("stem(x)", "stem(x[:, :1])")}, "Check preprocessing.channels"),
        ({"activation": "softmax"}, "has 1 channel, but 1 structure under a softmax would have 2"),
        ({"final": [2]}, "final names output 2, whose size is [12, 16]"),
        ({"final": [0]} | head(0), "heads[0].output is the final output"),
        (head(3), "heads[0] names output 3, but the network returns 3 outputs"),
        (head(2, stride=(4, 4)), "where [6, 8] was expected"),
        (head(2, stride=(2, 2, 2)), "heads[0].stride must have 2 numbers"),
        (head(2, stride=None), "heads[0].stride is missing"),
        (head(2, "upsampled"), "heads[0] names output 2, whose size"),
        ({"dropout": {"after": ["stme"]}}, "dropout.after names 'stme', which is no module"),
        ({"dropout": {"after": ["unused"]}}, "which the network never calls"),
        ({"dropout": {"after": ["flat"]}}, "which gives no feature map"),
        ({"dropout": {"after": ["stem"], "rate": 10}}, "dropout.rate must be less than 1"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(tmp_path, fields, words):
    with pytest.raises(ModelError, match=re.escape(words)) as caught:
        load_model(write_model(tmp_path, **fields), allow_code=True)
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format": 1,\n "name": "a", "name": "b"}', "name is given twice"),
        ('{"format": 1,\n "source": "C:\\my"}', "line 2.*Write paths with /"),
    ],
)
def test_faulty_json_is_located(tmp_path, text, words):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(ModelError, match=words):
        Description.read(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(tmp_path, encoding):
    file = write_model(tmp_path, name="Größe", members=[{"weights": ".\\0.pt"}]) / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()), ensure_ascii=False), encoding)
    assert load_model(tmp_path, allow_code=True).name == "Größe"


@pytest.mark.parametrize(
    ("name", "final", "sub_models"),
    [("polyp-pvt", (0, 1), [0, 1]), ("hsnet", (0, 1, 2, 3), [0, 1, 2, 3]),
     ("inf-net", (3,), [0, 1, 2])],
)  # fmt: skip
def test_a_ready_description_needs_only_members(tmp_path, name, final, sub_models):
    own = {"based_on": name, "members": [{"weights": "a"}], "preprocessing": {"mirror_axes": [1]}}
    (tmp_path / "model.json").write_text(json.dumps({"format": 1} | own))
    description = Description.read(tmp_path)
    assert description.final == final
    assert [head.output for head in description.sub_models] == sub_models
    assert (description.preprocessing.size, description.preprocessing.mirror_axes) == (
        (352, 352),
        (1,),
    )


def test_weights_are_found_in_the_usual_wrappings(tmp_path):
    weights = network(5).state_dict()
    wrapped = {"epoch": 3, "net": {f"module.{name}": value for name, value in weights.items()}}
    torch.save(wrapped, tmp_path / "big.pth")
    save_file(weights, tmp_path / "safe.safetensors")
    members = [{"weights": "big.pth", "key": "net"}, {"weights": "safe.safetensors"}]
    tile = torch.ones(1, 1, 4, 4)
    for member in load_model(write_model(tmp_path, members=members), allow_code=True).networks:
        torch.testing.assert_close(member.module(tile)[1], network(5)(tile)[0])
    with pytest.raises(ModelError, match=r"members\[0\].key .*: epoch, net"):
        load_model(write_model(tmp_path, members=[{"weights": "big.pth"}]), allow_code=True)


def test_weights_are_data_even_when_code_is_allowed(tmp_path):
    torch.save(torch.nn.ReLU(), write_model(tmp_path) / "0.pt")
    with pytest.raises(ModelError, match="holds a Python object"):
        load_model(tmp_path, allow_code=True)


def test_what_is_known_of_the_training_reaches_the_model(tmp_path):
    members = [{"weights": "0.pt", "cases": ["a"]}, {"weights": "1.pt", "cases": ["b"]}]
    write_model(tmp_path, members=members, training={"spacing": [1, 2], "cases": ["c"]})
    training = load_model(tmp_path, members=["1"], allow_code=True).training
    assert (training.spacing, training.cases) == ((1, 2), {"b", "c"})
    assert load_model(MODEL_FOLDER, members=["0"]).training.field_of_view == (35, 50, 35)
