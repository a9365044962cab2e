"""Every launch option, once: the command line, job files and the Python API all read this table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clusterdash.errors import InputError
from clusterdash.hosts.model import MAX_RANKS
from clusterdash.job import environment, values
from clusterdash.tuples import NamedTuple

Settings = dict[str, Any]  # parsed values by Option.key, holding only what the user gave

BACKENDS = ("torch", "deepspeed", "horovod", "ring", "nccl", "jaccl", "jaccl-ring", "mpi", "none")
TRANSPORTS = ("ssh", "paramiko", "slurm", "ray", "kubernetes", "local")


class Option(NamedTuple):
    name: str
    metavar: str  # empty for a switch
    parse: Callable[[str], object]
    help: str
    repeats: bool = False

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


def switch(name: str, help: str) -> Option:
    return Option(name, "", values.switch, help)


def _transport(value: str) -> str:
    if "{host}" in value:
        values.words(value)
        return value
    try:
        return values.one_of(*TRANSPORTS)(value)
    except InputError as error:
        hints = {"k8s": "Write kubernetes.", **dict.fromkeys(("docker", "podman"), "For containers, use --image.")}
        hint = hints.get(value, "A command needs {host} in it: 'docker exec -i {host}'")
        raise InputError(f"{error} {hint}") from None


def _slurm_arg(value: str) -> list[str]:
    from clusterdash.job.slurm import arguments

    return arguments(value)


def _one_host(value: str) -> str:
    from clusterdash.hosts.read import parse_list

    if len(parse_list(values.text(value), "its value").hosts) != 1:
        raise InputError("it takes one host, such as gpu1 or me@login.")
    return value


COMMON_GROUP = "common options"
GROUPS = {
    COMMON_GROUP: [
        Option("hosts", "LIST", values.text, "such as gpu[1-4] or a:8,b:2"),
        Option("hostfile", "FILE", values.text, "DeepSpeed, MPI, Horovod or MLX format"),
        Option("nproc-per-node", "N", values.ranks_per_node, "ranks per host (default: its slots, else its GPUs)"),
        Option("gpus", "N", values.whole_number(1, MAX_RANKS), "take N free GPUs among the hosts, with a rank each"),
        Option("backend", "NAME", values.one_of(*BACKENDS), "torch (default), deepspeed, horovod, ring, mpi, ..."),
        Option("env", "K[=V]", environment.check_setting, "set or forward a variable", repeats=True),
        switch("no-tui", "print labelled lines (default without a terminal)"),
        switch("detach", "return once the ranks have started"),
        switch("dry-run", "print each rank's plan and start nothing"),
    ],
    "hosts": [
        Option("include", "SPEC", values.text, "only these hosts or GPUs, such as a@b:0,2"),
        Option("exclude", "SPEC", values.text, "all but these hosts or GPUs"),
        Option(
            "transport", "NAME", _transport, "ssh, paramiko, slurm, ray, kubernetes, local, or a command with {host}"
        ),
        Option("via", "HOST", _one_host, "control the job from that host, so you can close your laptop"),
        switch("sync", "send this directory to hosts that do not share it"),
        Option("sync-limit", "MIB", values.whole_number(1, 1 << 16), "the most that --sync sends (default 256)"),
        Option("sync-include", "PATTERN", values.text, "also send these ignored files", repeats=True),
        switch("no-copy-outputs", "with --sync: do not copy checkpoints between hosts"),
        Option("slurm-arg", "ARG", _slurm_arg, "an option for sbatch, such as --time=4:00:00", repeats=True),
        Option("ray-resources", "K=N,...", values.amounts, "what to reserve on each Ray node, such as GPU=8"),
        Option("ray-timeout", "S", values.seconds, "wait this long for Ray's nodes (default 100)"),
        Option("ssh-config", "FILE", values.text, "use this ssh configuration"),
        Option("ssh-port", "PORT", values.port, "for hosts that name no port"),
        Option("ssh-identity", "FILE", values.text, "a private key to log in with"),
        Option("ssh-option", "K=V", values.text, "as ssh's -o", repeats=True),
        Option("ssh-keep", "S", values.seconds, "keep idle connections for the next launch (default 60)"),
        Option("connect-timeout", "S", values.seconds, "time for one login (default 30)"),
    ],
    "containers": [
        Option("image", "IMAGE", values.image, "run in a container of this image on each host, with its Python"),
        Option("mount", "SRC:DST[:ro]", values.mount, "also mount this path of the host", repeats=True),
        Option("container-runtime", "NAME", values.one_of("docker", "podman"), "docker or podman, if hosts have both"),
    ],
    "Kubernetes": [
        Option("kube-context", "NAME", values.text, "kubectl's context (default: the current one)"),
        Option("namespace", "NAME", values.text, "where the pods go (default: the context's)"),
        Option("pod-gpus", "N", values.whole_number(0, 1024), "GPUs for each pod (default: one for each rank)"),
        Option("pod-template", "FILE", values.text, "a Pod in YAML, for all other settings"),
        Option("pod-keep", "S", values.whole_seconds(10), "idle pods wait this long for you (default: 3 days)"),
    ],
    "GPUs that others use too": [
        switch("wait", "wait until the GPUs are free"),
        switch("share-gpus", "start even on GPUs that others work on"),
    ],
    "the job": [
        Option("name", "NAME", values.run_name, "a name for the run, to use with attach, logs, status and stop"),
        Option("python", "PATH", values.text, "the interpreter on the hosts (default: the one on your PATH)"),
        Option("cwd", "DIR", values.text, "the directory on the hosts (default: this one)"),
        Option("setup", "LINE", values.text, "a shell line to run once per host, such as: conda activate ml"),
        Option(
            "preload", "MODULE", values.modules, "import it ahead of time, so that ranks restart fast", repeats=True
        ),
        switch("per-host", "run the command once per host, with NNODES, NODE_RANK and MASTER_ADDR"),
        switch("per-rank", "run it once per rank, even if it seems to hold a launcher"),
        Option("restart-from", "top|ranks", values.one_of("top", "ranks"), "what restarts in a script with a launcher"),
        Option("grace", "S", values.seconds, "time from SIGTERM to SIGKILL (default 30)"),
        Option("hang-timeout", "S", values.seconds, "fail a job in which no rank prints for this long"),
        Option("notify", "URL|COMMAND", values.text, "send a message at the end, a restart, a stall or a NaN"),
        switch("no-stacks", "add no helper thread to Python ranks; this turns off `stacks`"),
        Option("host-timeout", "S", values.seconds, "wait this long for a host out of reach (default 600)"),
        Option("unattended-timeout", "S", values.seconds, "stop the ranks if the engine is away for this long"),
    ],
    "elasticity": [
        Option("nnodes", "N|MIN:MAX", values.node_range, "how many of the hosts take part; the rest are spares"),
        Option(
            "max-restarts",
            "N",
            values.whole_number(0, 1_000_000),
            "restart at most N times (default 0; with MIN:MAX, 3 in a row)",
        ),
        Option("world-sizes", "LIST", values.sizes, "the only numbers of ranks that the job can run with"),
        switch("allow-rank0-move", "let rank 0 move to a host with another working directory"),
        Option("host-discovery-script", "COMMAND", values.text, "prints the available hosts; it is run every second"),
        Option("cooldown", "S", values.seconds, "leave out a host that keeps failing for this long (default 60)"),
        Option("join-timeout", "S", values.seconds, "wait this long for enough hosts (default 600)"),
        Option("last-call-timeout", "S", values.seconds, "with MIN hosts ready, wait this long for more (default 30)"),
        Option(
            "heartbeat-timeout",
            "S",
            values.heartbeat_timeout,
            "replace a host that is silent this long (default: 5 to 60)",
        ),
        Option("close-timeout", "S", values.seconds, "time for other launchers to learn of the end (default 30)"),
        Option(
            "exit-barrier-timeout",
            "S",
            values.seconds,
            "when one host is done, wait this long for the rest (default: no limit)",
        ),
    ],
    "one launcher a host": [
        Option(
            "rdzv-endpoint", "WHERE", lambda value: str(values.split_endpoint(value)), "HOST:PORT or etcd://HOST:PORT"
        ),
        Option("rdzv-id", "ID", values.text, "which job to join there; also TORCHELASTIC_RUN_ID"),
        Option("rdzv-conf", "K=V,...", values.text, "timeouts and TLS files, by torchrun's names"),
        Option("node-rank", "N", values.whole_number(0, 4095), "a static start: this host's place among --nnodes"),
    ],
    "network (found by testing, unless given)": [
        Option("master-addr", "ADDRESS", values.text, "where the other hosts reach rank 0"),
        Option("master-port", "PORT", values.port, "rank 0's port"),
        Option("network-interfaces", "LIST", values.names, "use only these interfaces"),
    ],
    "input and output": [
        Option("ranks", "RANKS", values.ranks, "show only these ranks, such as 0,4-7; all are logged"),
        switch("timestamps", "start each line with its time"),
        switch("no-labels", "leave the rank off each line"),
        switch("quiet", "print no clusterdash messages, unless the run fails"),
        Option("stdin", "RANKS", values.ranks, "who gets standard input: ranks, all (default) or none"),
        Option("log-dir", "DIR", values.text, "where the run directory is made"),
        switch("json", "with --dry-run or doctor: print JSON"),
    ],
    "backend torch": [
        Option("role", "NAME", values.text, "ROLE_NAME"),
        switch("virtual-local-rank", "each rank sees only its own GPU, and LOCAL_RANK=0"),
    ],
    "backend deepspeed": [switch("no-local-rank", "do not pass --local_rank to the script")],
    "backend ring": [
        Option("connections-per-ip", "N", values.whole_number(1, 64), "sockets for each address (default 1)")
    ],
    "backend ring, jaccl, jaccl-ring": [
        Option("starting-port", "PORT", values.port, "use consecutive ports, starting with this one")
    ],
    "backend ring, nccl": [switch("verbose", "the backend's own debug output")],
    "backend mpi": [Option("mpi-arg", "ARGS", values.words, "more arguments for mpirun", repeats=True)],
}
OPTIONS = {option.key: option for group in GROUPS.values() for option in group}
# Those that say which hosts there are, and how to reach them.
REACHING = (
    *("hosts", "hostfile", "include", "exclude", "transport", "python", "connect_timeout"),
    *("ssh_config", "ssh_port", "ssh_identity", "ssh_option", "ssh_keep"),
)
CONSOLE_ONLY = {"no_tui", "detach", "dry_run", "json", "ranks", "timestamps", "no_labels", "quiet", "stdin"}


def merge(weaker: Settings, stronger: Settings) -> Settings:
    """Settings from two sources. Variables add up; one way of naming hosts replaces the other."""
    for rivals in ({"hosts", "hostfile"}, {"include", "exclude"}, {"per_host", "per_rank"}, {"gpus", "share_gpus"}):
        if rivals & stronger.keys():
            weaker = {key: value for key, value in weaker.items() if key not in rivals}
    return {**weaker, **stronger, "env": [*weaker.get("env", ()), *stronger.get("env", ())]}
