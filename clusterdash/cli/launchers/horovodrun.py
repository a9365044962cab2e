"""horovodrun's command line."""

from clusterdash.cli.launchers.base import Invocation, Launcher, like, needless, refused
from clusterdash.errors import InputError
from clusterdash.hosts.model import MAX_RANKS
from clusterdash.hosts.read import THIS_MACHINE
from clusterdash.job import values
from clusterdash.job.options import Option, switch

_ELASTIC = (
    "An elastic Horovod script keeps its state in memory, which a restart would lose. Keep horovodrun for it, "
    "or have it save checkpoints and use `clusterdash --backend horovod --nnodes MIN:MAX`."
)
_ELASTIC_FLAGS = (
    *("min-np", "min-num-proc", "max-np", "max-num-proc", "host-discovery-script", "slots-per-host"),
    *("elastic-timeout", "reset-limit", "blacklist-cooldown-range"),
)
# Flags that only set a variable. Its name is HOROVOD_ and the flag's own, unless given here.
_VALUES = {
    **dict.fromkeys(("cache-capacity", "num-nccl-streams", "thread-affinity", "gloo-timeout-seconds", "log-level"), ""),
    **dict.fromkeys(("autotune-warmup-samples", "autotune-steps-per-sample", "autotune-bayes-opt-max-samples"), ""),
    "autotune-gaussian-process-noise": "",
    "autotune-log-file": "AUTOTUNE_LOG",
    "fusion-threshold-mb": "FUSION_THRESHOLD",
    "cycle-time-ms": "CYCLE_TIME",
    "timeline-filename": "TIMELINE",
    "stall-check-warning-time-seconds": "STALL_CHECK_TIME_SECONDS",
    "stall-check-shutdown-time-seconds": "STALL_SHUTDOWN_TIME_SECONDS",
}
_PAIRS = (
    "hierarchical-allreduce",
    "hierarchical-allgather",
    "torus-allreduce",
    "autotune",
    "timeline-mark-cycles",
    "mpi-threads-disable",
)
_SWITCHES = {
    **{name: f"HOROVOD_{name.upper().replace('-', '_')}=1" for name in _PAIRS},
    **{f"no-{name}": f"HOROVOD_{name.upper().replace('-', '_')}=0" for name in _PAIRS},
    "stall-check": "HOROVOD_STALL_CHECK_DISABLE=0",
    "no-stall-check": "HOROVOD_STALL_CHECK_DISABLE=1",
    **dict.fromkeys(("log-with-timestamp", "no-log-hide-timestamp"), "HOROVOD_LOG_HIDE_TIME=0"),
    **dict.fromkeys(("log-without-timestamp", "log-hide-timestamp"), "HOROVOD_LOG_HIDE_TIME=1"),
    "tcp": "NCCL_IB_DISABLE=1",
}


def _variable(name: str) -> str:
    return "HOROVOD_" + (_VALUES[name] or name.upper().replace("-", "_"))


def _value_flag(name: str) -> Option:
    def parse(value: str) -> object:
        return values.whole_number(0, 1 << 20)(value) << 20 if name.endswith("-mb") else values.text(value)

    return Option(name, "VALUE", parse, f"sets {_variable(name)}")


FLAGS = [
    Option("num-proc", "N", values.whole_number(1, MAX_RANKS), "ranks in all; hosts are filled in order"),
    *map(like, ("hosts", "hostfile", "ssh-port", "network-interfaces")),
    like("ssh-identity", "ssh-identity-file"),
    like("connect-timeout", "start-timeout"),
    like("log-dir", "output-filename"),
    like("timestamps", "prefix-output-with-timestamp"),
    like("mpi-arg", "mpi-args"),
    like("mpi-arg", "binding-args"),
    Option("network-interface", "NAME", values.names, "use this interface", repeats=True),
    switch("gloo", "the default controller"),
    switch("mpi", "start under Open MPI"),
    needless("verbose", "", "each step of the launch is in the run's events"),
    needless("disable-cache", "", "no check is cached"),
    *map(_value_flag, _VALUES),
    *(switch(name, f"sets {setting}") for name, setting in _SWITCHES.items()),
    *(refused(name, _ELASTIC) for name in _ELASTIC_FLAGS),
    refused("jsrun", "Leave it out to start the ranks over ssh."),
    refused("config-file", "Give its settings as flags, or as `env:` in a clusterdash job file."),
    *(refused(name, "Ask horovodrun itself, which knows how it was built.") for name in ("version", "check-build")),
]
SHORT = {
    **{"-np": "num-proc", "-H": "hosts", "-hostfile": "hostfile", "-p": "ssh-port", "-i": "ssh-identity-file"},  # noqa: PIE800
    **{"-prefix-timestamp": "prefix-output-with-timestamp", "-v": "version", "-cb": "check-build"},  # noqa: PIE800
}


def translate(call: Invocation) -> None:
    given = call.given
    if "num_proc" not in given:
        raise InputError("-np is missing. Give the number of ranks: -np 8")
    if given.get("gloo") and given.keys() & {"mpi", "mpi_args", "binding_args"}:
        raise InputError("--gloo cannot go with --mpi or its arguments. Keep one controller.")
    call.copy("hosts", "hostfile", "ssh_port", total_ranks="num_proc", ssh_identity="ssh_identity_file")
    call.copy(connect_timeout="start_timeout", log_dir="output_filename", timestamps="prefix_output_with_timestamp")
    call.defaults.update(backend="horovod", forward_everything=True)
    if not call.hosts_are_ours:
        call.defaults["hosts"] = THIS_MACHINE
    if given.keys() & {"mpi", "mpi_args", "binding_args"}:
        call.settings.update(backend="mpi", mpi_arg=[*given.get("mpi_args", ()), *given.get("binding_args", ())])
    interfaces = [
        name for names in (given.get("network_interfaces", ()), *given.get("network_interface", ())) for name in names
    ]
    if interfaces:
        call.settings["network_interfaces"] = interfaces
    named = {key.replace("_", "-"): value for key, value in given.items()}
    call.settings["env"] = [
        *(f"{_variable(name)}={value}" for name, value in named.items() if name in _VALUES),
        *(_SWITCHES[name] for name, value in named.items() if name in _SWITCHES and value),
    ]


LAUNCHER = Launcher(FLAGS, SHORT, translate)
