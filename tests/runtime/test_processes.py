import json
import os
import socket
import subprocess
import sys

import support

import styleaugmix as sam


def test_two_processes_keep_equal_weights_and_draw_differently(manifest, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # `--multi_gpu` is accelerate's name for its torchrun launcher, which starts CPU processes too.
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port)]
    script = os.path.join(os.path.dirname(support.__file__), "two_processes.py")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, *address, script, manifest, tmp_path], env=environment, check=True, timeout=300)
    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in range(2))
    for trainer in ("StarGanTrainer", "ClassifierTrainer"):
        assert first[trainer]["weights"] == second[trainer]["weights"]
        assert first[trainer]["draw"] != second[trainer]["draw"] and first[trainer]["loss"] != second[trainer]["loss"]
    assert len(sam.predict(tmp_path / "run", manifest)) == 96
