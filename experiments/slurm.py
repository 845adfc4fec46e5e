"""A sweep on a real one-node Slurm: one job is cancelled, the sweep resumes, and the table must
equal a local sweep's.

Needs the `submitit` extra, and Debian's packages:

    apt-get install --no-install-recommends slurmctld slurmd slurm-client munge

Run it as root. The cluster is its own: it listens on the loopback address, keeps everything in a
temporary folder, and is stopped at the end.
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROGRAMS = ("munged", "mungekey", "slurmctld", "slurmd", "sbatch", "squeue", "scancel", "sinfo")
PATIENCE = 300  # seconds, for anything to happen
BATCHES = 3
SWEEP = [
    *(sys.executable, "-m", "regjax.train", "-m", "plots=false"),
    *("loss=mse,mae,huber", "lr=log:0.01:0.3:4", "steps=500"),
]
ON_SLURM = ["out=cluster", "hydra/launcher=submitit_slurm", "hydra.launcher.partition=cpu"]

# One CPU, so that jobs queue and one can be cancelled before it starts.
CONFIG = """\
ClusterName=trial
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=1 RealMemory=4000
PartitionName=cpu Nodes={host} Default=YES State=UP
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_for(what, find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up waiting for {what}.")
        time.sleep(0.2)
    return found


def free_ports():
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in (first, second)]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def is_queue_empty():
    return not output("squeue", "--noheader")


def cancel_all():
    output("scancel", "--partition=cpu")
    wait_for("the queue to empty", is_queue_empty)


@contextmanager
def cluster(folder):
    host = socket.gethostname().partition(".")[0]
    config = CONFIG.format(host=host, ports=free_ports(), user=getpass.getuser(), folder=folder)
    (folder / "slurm.conf").write_text(config)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    for name in ("state", "spool"):
        (folder / name).mkdir()
    subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key-file"], check=True)
    munge_files = [
        f"--{name}={folder}/munge.{name}"
        for name in ("socket", "key-file", "pid-file", "log-file", "seed-file")
    ]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "daemons.log").open("w"))
        stack.enter_context(running("munged", "--foreground", *munge_files, stderr=log))
        wait_for("munged", (folder / "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(running(daemon, "-D", stdout=log, stderr=log))
        wait_for("the node", lambda: output("sinfo", "--noheader", "--format=%T") == "idle")
        stack.callback(cancel_all)
        yield


def saved_batches():
    return {file.name: file.stat().st_mtime_ns for file in Path("cluster/parts").glob("0*.json")}


def waiting_jobs():
    return output("squeue", "--noheader", "--array", "--states=PENDING", "--format=%i").split()


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it


def sweep_with_a_cancelled_job():
    """With no accounting database, submitit never learns of the loss, so Ctrl-C ends the wait."""
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with running(*SWEEP, *ON_SLURM, **streams, preexec_fn=hear_ctrl_c) as sweep:
        job = max(wait_for("a job in the queue", waiting_jobs))
        subprocess.run(["scancel", job], check=True)
        print(f"Cancelled job {job}.", flush=True)
        wait_for("the other jobs", is_queue_empty)
        sweep.send_signal(signal.SIGINT)
        message = sweep.communicate(timeout=PATIENCE)[1].splitlines()[-1]
    print(message, flush=True)
    assert "out=cluster" in message, "it must say how to go on"


def trial():
    sweep_with_a_cancelled_job()
    before = saved_batches()
    assert len(before) == BATCHES - 1, before

    subprocess.run([*SWEEP, *ON_SLURM], check=True, capture_output=True, timeout=PATIENCE)
    after = saved_batches()
    assert len(after) == BATCHES and before.items() < after.items(), "only one batch may run again"

    subprocess.run([*SWEEP, "out=local"], check=True, stdout=subprocess.DEVNULL)
    assert Path("cluster/results.csv").read_text() == Path("local/results.csv").read_text()
    print(f"On {output('sinfo', '--version')}, the resumed sweep's table equals the local one.")


if __name__ == "__main__":
    missing = [program for program in PROGRAMS if not shutil.which(program)]
    if missing:
        raise SystemExit(f"Not installed: {', '.join(missing)}.\n\n{__doc__}")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        raise SystemExit("Slurm listens where the host's name points, and that is not loopback.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemons still stop
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        Path(name).chmod(0o755)  # munged wants its socket to be reachable
        with cluster(Path(name)):
            trial()
