import json
import math
import os
import signal
import subprocess
import sys

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mlkd import DehazeError
from mlkd.train.corpus import load_corpus
from mlkd.train.machine import Machine
from mlkd.train.recipe_files import load_recipe, parse_setting
from mlkd.train.trainer import RunOptions, Trainer
from mlkd.weights import locate, read_card


def trainer_for(recipe_file, folder, *settings, options=RunOptions()):  # noqa: B008
    recipe = load_recipe(recipe_file, [parse_setting(setting) for setting in settings])
    return Trainer(recipe, load_corpus(recipe.data), folder, Machine(torch.device("cpu")), options)


def assert_same_weights(first, second, **tolerance):
    torch.testing.assert_close(load_file(first), load_file(second), **(tolerance or {"atol": 0, "rtol": 0}))


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_the_loss_falls_and_the_weights_go_straight_into_eval(recipe_file, tmp_path, pair_folder, mlkd_cli, optimizer):
    history = []
    trainer_for(recipe_file, tmp_path / "run", "stage.steps=40", f"optimizer.name={optimizer}").run(history.append)
    assert sum(status.loss for status in history[-8:]) < 0.6 * sum(status.loss for status in history[:8])
    _, output, _ = mlkd_cli("eval", pair_folder, "--model", tmp_path / "run", "--baseline", "input", "--json")
    trained, untouched = json.loads(output)["methods"]
    assert trained["psnr"] > untouched["psnr"] + 3
    tags = EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload().Tags()
    assert {"train/loss", "validation/psnr"} <= set(tags["scalars"])
    assert tags["images"]


# Only what a bare GPU machine has: everything else fails to import.
BARE_TRAINING = """
import os, signal, sys
for name in ("onnx", "onnxruntime", "openvino", "pyvips", "matplotlib", "av", "platformdirs", "skimage", "scipy",
             "transformers"):
    sys.modules[name] = None
from mlkd.cli.main import main
from mlkd.train.trainer import Trainer
step, fatal = Trainer._step, int(sys.argv.pop())
def mortal_step(self, *arguments):
    if self.state.step == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(self, *arguments)
Trainer._step = mortal_step
main()
"""


def test_a_killed_run_resumes_to_the_same_weights_on_a_bare_machine(tmp_path, pair_folder):
    def train(folder, fatal_step):
        command = [
            "train",
            "general",
            "--set",
            "data.depth_encoder=",
            "--data",
            pair_folder / "clear",
            "-o",
            tmp_path / folder,
        ]
        small = ["--steps", "7", "--set", "stage.crop=32", "--set", "stage.batch=2", "--checkpoint-seconds", "0"]
        arguments = [sys.executable, "-c", BARE_TRAINING, *command, *small, "--device", "cpu", str(fatal_step)]
        return subprocess.run(arguments, capture_output=True, text=True)

    assert train("broken", 3).returncode == -signal.SIGKILL
    assert "from step 3" in train("broken", -1).stderr
    assert train("whole", -1).returncode == 0
    assert_same_weights(locate(tmp_path / "broken"), locate(tmp_path / "whole"))


TWO_PROCESSES = """
import os, sys
from safetensors.torch import save_file
from mlkd.cli.main import main
from mlkd.train.machine import Machine
from mlkd.train.trainer import Trainer
Machine.has_bfloat16 = False
run = Trainer.run
def run_and_show(self, *arguments):
    path = run(self, *arguments)
    tensors = {name: tensor.contiguous() for name, tensor in self.network.state_dict().items()}
    save_file(tensors, f"{self.folder}-rank{os.environ['RANK']}")
    return path
Trainer.run = run_and_show
main()
"""


def test_two_torchrun_processes_stay_in_step_with_each_other_and_with_one(recipe_file, tmp_path, monkeypatch):
    monkeypatch.setattr(Machine, "has_bfloat16", False)  # which rounds half a batch's gradient differently
    (tmp_path / "worker.py").write_text(TWO_PROCESSES)
    settings = ["stage.frozen_norm=1", "stage.rate=[2e-4,0]", "stage.steps=5"]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = ["train", recipe_file, "-o", tmp_path / "two", "--device=cpu", *(f"--set={text}" for text in settings)]
    on_loopback = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(
        [sys.executable, *launch, "--local-addr=127.0.0.1", tmp_path / "worker.py", *command],
        env=on_loopback,
        check=True,
    )
    assert_same_weights(tmp_path / "two-rank0", tmp_path / "two-rank1")
    alone = trainer_for(recipe_file, tmp_path / "one", *settings).run()
    assert_same_weights(locate(tmp_path / "two"), alone, atol=1e-4, rtol=0)


def test_reading_in_a_worker_changes_nothing(recipe_file, tmp_path):
    runs = [
        trainer_for(recipe_file, tmp_path / str(n), "stage.steps=3", options=RunOptions(workers=n)).run()
        for n in (0, 1)
    ]
    assert_same_weights(*runs)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(recipe_file, tmp_path):
    trainer = trainer_for(recipe_file, tmp_path / "run", options=RunOptions(checkpoint_seconds=0))
    with pytest.raises(DehazeError, match="not finite at step 2; the last good checkpoint is kept"):
        trainer.run(lambda status: status.step == 2 and trainer.network.stem.bias.data.fill_(math.nan))
    resumed = trainer_for(recipe_file, tmp_path / "run")
    assert resumed.state.step == 2
    assert resumed.network.stem.bias.isfinite().all()


def test_epochs_anneal_once_each(recipe_file, tmp_path):
    trainer, rates = trainer_for(recipe_file, tmp_path / "run", "stage.epochs=3"), []
    trainer.run(lambda status: rates.append(trainer.state.optimizers[0].param_groups[0]["lr"]))
    assert rates == pytest.approx([2e-3, 2e-3, 1.5e-3, 1.5e-3, 0.5e-3, 0.5e-3])


def test_a_time_budget_ends_the_run(recipe_file, tmp_path):
    trainer, seconds = trainer_for(recipe_file, tmp_path / "run", "stage.minutes=0.005"), [0]
    trainer.run(lambda status: seconds.append(trainer.state.seconds))
    assert seconds[-2] < 0.3 <= seconds[-1]


def test_another_recipe_never_takes_over_a_folder(recipe_file, tmp_path):
    trainer_for(recipe_file, tmp_path / "run", "stage.steps=1").run()
    with pytest.raises(DehazeError, match="differs in seed"):
        trainer_for(recipe_file, tmp_path / "run", "stage.steps=1", "seed=1")


def test_each_stage_has_its_own_crop_and_batch(recipe_file, tmp_path):
    settings = ["stage=[{steps=2, crop=8, batch=3}, {steps=1, crop=12, batch=2}, {steps=1, crop=16, batch=2}]"]
    trainer, shapes = trainer_for(recipe_file, tmp_path / "run", *settings), []
    trainer.network.stem.register_forward_hook(lambda _, given, __: shapes.append(given[0].shape[::3]))
    trainer.run()
    assert shapes[:4] == [(3, 8), (3, 8), (2, 12), (2, 16)]


@pytest.mark.parametrize("whole_scenes", [False, True])
def test_a_network_of_native_size_can_train_on_whole_scenes(recipe_file, tmp_path, whole_scenes):
    (tmp_path / "ramp").mkdir()
    Image.linear_gradient("L").save(tmp_path / "ramp" / "1.png")
    settings = (f"data.folders=['{tmp_path / 'ramp'}']", "stage.steps=1", "weather.clear.density=[0,0]")
    trainer = trainer_for(recipe_file, tmp_path / "run", *settings, f"data.whole_scenes={str(whole_scenes).lower()}")
    spans = []
    trainer.network.stem.register_forward_hook(lambda _, given, __: spans.append(given[0][0].max() - given[0][0].min()))
    assert read_card(trainer.run()).working_size is None
    assert (spans[0] > 1) == whole_scenes


def test_each_stage_has_its_own_rate(recipe_file, tmp_path):
    settings = ["stage=[{steps=2, rate=[2e-3, 0]}, {steps=2, rate=[2e-4, 1e-4]}]", "stage={crop=8, batch=2}"]
    trainer, rates = trainer_for(recipe_file, tmp_path / "run", *settings), []
    trainer.run(lambda status: rates.append(trainer.state.optimizers[0].param_groups[0]["lr"]))
    assert rates == pytest.approx([2e-3, 1e-3, 2e-4, 1.5e-4])


def test_a_run_that_goes_on_with_the_same_photos_names_them_once(tmp_path, pair_folder, mlkd_cli):
    general = read_card(locate("general"))
    same = [f"data.description={json.dumps(general.data)}", f"data.terms={json.dumps(general.terms)}", "stage.crop=32"]
    options = ["--data", pair_folder, "-o", tmp_path / "run", "--steps", 1, *(f"--set={each}" for each in same)]
    assert mlkd_cli("train", "fine-tune", *options)[0] == 0
    card = read_card(locate(tmp_path / "run"))
    assert (card.data, card.terms) == (general.data, general.terms)


def test_fine_tuning_starts_from_the_bundled_model(tmp_path, pair_folder, mlkd_cli):
    options = ["--data", pair_folder, "-o", tmp_path / "run", "--steps", 2, "--set", "stage.crop=32"]
    assert mlkd_cli("train", "fine-tune", *options)[0] == 0
    tuned, general = locate(tmp_path / "run"), locate("general")
    assert read_card(tuned).working_size == read_card(general).working_size
    assert read_card(tuned).data.startswith("5 pairs")
    assert read_card(general).terms in read_card(tuned).terms
    assert_same_weights(tuned, general, atol=2e-3, rtol=0)
    assert not torch.equal(load_file(tuned)["head.weight"], load_file(general)["head.weight"])


def test_validation_holds_out_whole_scenes_and_overlap_is_reported(recipe_file, tmp_path, pair_folder, mlkd_cli):
    corpus = load_corpus(load_recipe(recipe_file).data)
    assert len(corpus.validation) == 2
    assert not {sample.clear for sample in corpus.validation} & {sample.clear for sample in corpus.training}
    _, _, messages = mlkd_cli("train", recipe_file, "--steps", 1, "--test", pair_folder, "-o", tmp_path / "run")
    assert "6 training scene(s) are test scenes too" in messages
    assert "0 more are held out" in messages
    assert len((tmp_path / "run" / "overlap.csv").read_text().splitlines()) == 7


def test_restore_trains_on_pairs_in_any_two_folders(tmp_path, pair_folder, mlkd_cli):
    folders = ["--inputs", pair_folder / "clear", "--targets", pair_folder / "clear"]
    status, _, log = mlkd_cli("train", "restore", *folders, "--steps", 1, "--set", "stage.crop=8", "-o", tmp_path)
    assert (status, "Training on 5 pairs" in log) == (0, True)
    assert str(pair_folder) not in read_card(locate(tmp_path)).to_json()
