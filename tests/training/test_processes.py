"""Training and prediction in two real processes, which meet on loopback."""

import json
import os
import pickle
import shutil
import socket
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch import nn
from torch.distributed import run as torchrun

import malaria_bench
from malaria_bench.core.ranks import Place, here, own_share, taking
from malaria_bench.data.store import open_dataset
from malaria_bench.training import job as job_module
from malaria_bench.training import processes, supervised
from malaria_bench.training.device import choose_compute
from malaria_bench.training.finder import Finder
from malaria_bench.training.gradients import Learner
from malaria_bench.training.stages import Stage
from malaria_bench.training.tiles import Tiles
from tests.reliability.harness import KILLED, Child, command, contents, die, finish
from tests.training.quick import QUICK, QUICK_FLAGS, record, weights


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def in_two(operation):
    """As under torchrun, except that nothing stops one process when the other ends."""
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    children = [Child(operation, partial(os.environ.update, shared, RANK=rank, LOCAL_RANK=rank)) for rank in "01"]
    return [child.wait() for child in children]


def results_of_two(work):
    outcomes = in_two(lambda: Path(f"{os.environ['RANK']}.pickle").write_bytes(pickle.dumps(work())))
    assert [outcome.code for outcome in outcomes] == [0, 0], outcomes
    return [pickle.loads(Path(f"{rank}.pickle").read_bytes()) for rank in "01"]


def spy(monkeypatch, owner, name, keep):
    """The list of `keep(result, *arguments)` for each call."""
    kept, real = [], getattr(owner, name)

    def watched(*arguments, **options):
        result = real(*arguments, **options)
        kept.append(keep(result, *arguments))
        return result

    monkeypatch.setattr(owner, name, watched)
    return kept


def sums(network):
    return [each.sum().item() for each in network.state_dict().values()]


def log(run):
    return [json.loads(line) for line in Path(run, "log.jsonl").read_text().splitlines()]


@given(st.integers(1, 200), st.integers(1, 16))
def test_the_shares_make_up_the_batch(batch, size):
    shares = []
    for rank in range(size):
        with taking(Place(rank, size)):
            shares.append(own_share(batch))
    assert sum(shares) == max(batch, size)
    assert 1 <= min(shares) >= max(shares) - 1


def test_torchrun_trains_one_run(root):
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "malaria_bench"]
    arguments = ["train", "vanilla", "--data=thick", "--out=run", f"--root={root}", "--max-time=60", *QUICK_FLAGS]
    outcome = finish(lambda: torchrun.main([*launch, *arguments]))
    assert outcome.out == "run\n"
    assert record(Path("run"))["finished"]
    assert record(Path("run"))["provenance"]["hardware"].endswith(", 2 processes")
    assert [line["step"] for line in log("run") if "step" in line] == [4]


@pytest.mark.parametrize("detector", ["fast", "yolov3"])
def test_a_step_has_the_gradient_of_one_process_on_the_same_tiles(detector, quick_train, monkeypatch):
    plain = {"optimiser": "sgd", "learning_rate": 1, "weight_decay": 0, "warm_up": 0, "gradient_clip": 0}
    settings = plain | {"steps": 1, "batch": 6, "precision": "float32", "average_weights": False, "detector": detector}
    batches = spy(monkeypatch, Tiles, "batch", lambda batch, *_: batch)
    starts = spy(monkeypatch, supervised, "new_detector", lambda made, *_: pickle.dumps(made))
    monkeypatch.setattr("malaria_bench.methods.vanilla.new_detector", supervised.new_detector)
    (run, [first], [start]), (_, [second], _) = results_of_two(
        lambda: (quick_train(settings=settings, budget=75), batches, starts)
    )
    assert len(first[0]) == len(second[0]) == 3
    assert not any(np.array_equal(one, other) for one in first[0] for other in second[0])

    network = pickle.loads(start).train()
    for pixels, objects in (first, second):
        loss = sum(network.losses(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, objects).values())
        (loss if getattr(network, "averages_losses", True) is False else loss / 2).backward()
    stepped, learnt = load_file(run / "weights.safetensors"), dict(network.named_parameters())
    found = torch.cat([(weight.detach() - stepped[name]).flatten() for name, weight in learnt.items()])
    wanted = torch.cat([weight.grad.flatten() for weight in learnt.values()])
    assert (found - wanted).norm() < 1e-2 * wanted.norm()


def test_a_layer_that_one_process_uses_learns_and_one_that_none_uses_does_not():
    def work():
        with processes.together():
            torch.manual_seed(here().rank)
            frozen_as_a_stem = nn.BatchNorm1d(1).requires_grad_(False)
            layers = nn.ModuleList([*(nn.Linear(1, 1, bias=False) for _ in range(3)), frozen_as_a_stem])
            optimiser = torch.optim.SGD(layers.parameters(), 1.0)

            def losses(*_):
                layers[3](torch.tensor([[0.0], [20.0 * here().rank]]))
                return {"own": layers[here().rank](torch.tensor([4.0 + 2 * here().rank]))[0]}

            learner = Learner(choose_compute("cpu", "float32"), layers, losses, optimiser, 0)
            start = [weight.item() for weight in layers.parameters()]
            learner.step(0, None)
            gradients = [weight.grad if weight.grad is None else weight.grad.item() for weight in layers.parameters()]
            return start, gradients, layers[3].running_mean.item()

    first, second = results_of_two(work)
    assert first == second
    assert first[1:] == ([2.0, 3.0, None, None, None], pytest.approx(0.1 * (0 + 10) / 2))


@pytest.mark.parametrize("recipe", ["semisl", "milca", "mean-teacher"])
def test_stages_end_alike_whatever_each_clock_says(recipe, root, m5_root, monkeypatch):
    options = {"data": "thick", "budget": 25, "root": root}
    if recipe == "mean-teacher":
        options = {"data": "m5:hcm-1000x", "target": "m5:lcm-1000x", "root": m5_root}
    settings = {key: value for key, value in QUICK.items() if key != "steps"}
    ticks = count()
    monkeypatch.setattr(job_module, "monotonic", lambda: next(ticks) * (1 + 6 * int(os.environ["RANK"])))
    states = spy(monkeypatch, Stage, "finish_step", lambda _, stage: (stage.name, sums(stage.parts["network"])))
    pools = spy(
        monkeypatch, Tiles, "__init__", lambda _, __, examples, *___: [e.objects.boxes.tolist() for e in examples]
    )

    def work():
        malaria_bench.train(recipe, out="run", max_time=24, settings=settings, **options)
        return states, pools

    first, second = results_of_two(work)
    assert first == second
    assert len({name for name, _ in first[0]}) >= 2
    assert record(Path("run"))["finished"]


def test_a_killed_process_stops_the_other_and_the_run_resumes(root, monkeypatch):
    def train(out, launch=in_two):
        flags = [*QUICK_FLAGS, "--set=steps=6", "--set=checkpoint_seconds=1e-6", "--budget=50"]
        return launch(command("train", "vanilla", "--data=thick", f"--root={root}", f"--out={out}", *flags))

    with monkeypatch.context() as patch:
        spy(patch, Tiles, "batch", lambda _, __, step, *___: (step, here().rank) == (3, 1) and die())
        left, killed = train("killed")
    assert killed.code == KILLED
    assert left.is_refusal
    assert "another process has ended" in left.err

    assert "Resuming detector at step 3" in train(shutil.copytree("killed", "alone"), finish).err
    assert "Resuming detector at step 3" in train("killed")[0].err
    train("whole")
    assert weights(Path("killed")) == weights(Path("whole"))


@pytest.mark.parametrize("rank", [0, 1])
def test_one_process_s_error_is_every_one_s(rank, root, monkeypatch):
    def fail(_, __, step, *___):
        if (step, here().rank) == (1, rank):
            raise malaria_bench.InputError("photo.jpg", "is damaged", "Replace it.")

    spy(monkeypatch, Tiles, "batch", fail)
    for outcome in in_two(command("train", "vanilla", "--data=thick", f"--root={root}", "--out=run", *QUICK_FLAGS)):
        assert outcome.is_refusal
        assert "photo.jpg: is damaged" in outcome.err


def test_unlike_commands_are_refused(root):
    def train():
        command("train", "vanilla", "--data=thick", f"--root={root}", "--out=run", f"--seed={os.environ['RANK']}")()

    assert all(outcome.is_refusal and "differ in their request" in outcome.err for outcome in in_two(train))
    assert not Path("run").exists()


@pytest.mark.parametrize("loose", [False, True])
def test_each_field_is_predicted_once_into_the_files_of_one_process(loose, trained, root, monkeypatch):
    photos = sorted((root / "raw").rglob("*.[jp][pn]g"))[:5]
    given = {"images": photos, "object_size": 16} if loose else {"data": "thick", "root": root}
    seen = spy(monkeypatch, Finder, "find", lambda _, __, pixels, *___: pixels.tobytes())
    finish(lambda: malaria_bench.predict(trained, out="one/found.json", **given))
    first, second = results_of_two(lambda: malaria_bench.predict(trained, out="two/found.json", **given) and seen)

    fields = len(photos if loose else open_dataset("thick", root).split("test").fields)
    assert (len(first), len(second), len({*first, *second})) == ((fields + 1) // 2, fields // 2, fields)
    assert json.loads(Path("two/found.json").read_text())
    assert contents("two") == contents("one")


def test_float16_skips_a_step_that_overflows_and_then_learns():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)

    def losses(*_):
        return {"large": layer(torch.tensor([100.0]))[0].float()}

    learner = Learner(choose_compute("cpu", "float16"), layer, losses, torch.optim.SGD(layer.parameters(), 0.01), 0)
    # 100 × 1024 is past float16's 65504, and 100 × 512 is not.
    assert [learner.step(step, None) and layer.weight.item() for step in range(2)] == [1, pytest.approx(0, abs=1e-6)]
    nn.init.constant_(layer.weight, 1000)
    assert learner.step(2, None) is None


def test_each_process_takes_its_own_gpu(monkeypatch):
    taken = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch, "zeros", lambda _, device: type("On", (), {"device": torch.device(device, taken[0])}))
    with taking(Place(3, 4, 1, 2)):
        compute = choose_compute("cuda")
        assert (compute.device, compute.precision) == (torch.device("cuda:1"), "float16")
        with pytest.raises(malaria_bench.InputError, match="CUDA_VISIBLE_DEVICES"):
            choose_compute("cuda:0")
    with taking(Place(0, 3, 0, 3)), pytest.raises(malaria_bench.InputError, match="which has 2 GPUs"):
        choose_compute("cuda")
