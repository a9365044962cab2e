"""deepspeed's command line."""

import json
import os
import shlex

from clusterdash.cli import flags
from clusterdash.cli.launchers.base import Invocation, Launcher, like, needless, only, refused
from clusterdash.errors import InputError
from clusterdash.hosts.read import THIS_MACHINE
from clusterdash.job import deepspeed_elasticity, values
from clusterdash.job.build import select_hosts
from clusterdash.job.options import Option, switch

DEFAULT_HOSTFILE = "/job/hostfile"
_ELASTIC_RESTARTS = 100
_NUMACTL = "Run the script under numactl, with --no_python --no_local_rank."


def _count(name: str, help: str) -> Option:
    """-1 is how scripts spell the default."""
    return Option(name, "N", lambda value: None if value == "-1" else values.whole_number(0, 4096)(value), help)


FLAGS = [
    *(like(name)._replace(parse=str) for name in ("hostfile", "include", "exclude", "master-addr")),
    *map(like, ("master-port", "ssh-port", "no-local-rank", "quiet")),
    like("log-dir", "enable-each-rank-log"),
    _count("num-nodes", "the first N hosts"),
    _count("num-gpus", "the first N GPUs of each"),
    _count("node-rank", "with --no_ssh: which of the hostfile's hosts this is"),
    _count("min-elastic-nodes", "the fewest hosts"),
    _count("max-elastic-nodes", "the most hosts"),
    switch("elastic-training", "go on as hosts come and go"),
    switch("no-ssh", "start only this host's ranks"),
    switch("module", "run a module"),
    switch("no-python", "run the command as it is"),
    Option("venv-script", "FILE", values.text, "sourced on each host first"),
    Option("log-level", "LEVEL", values.one_of("debug", "info", "warning", "error", "critical"), "above info: --quiet"),
    only("launcher", ["pdsh", "slurm"], "Leave it out: clusterdash starts the ranks itself, over ssh."),
    only("launcher-args", [""], "Give ssh's options to clusterdash: --ssh-option K=V."),
    needless("no-ssh-check", "", "no extra login is made"),
    needless("force-multi", "", "one host is started just as many are"),
    refused("save-pid", "Stop the job with `clusterdash stop`; `status --json` has the pids."),
    refused("autotuning", "Run the autotuner with deepspeed itself, then launch its result here."),
    refused("bind-cores-to-rank", _NUMACTL),
    refused("bind-core-list", _NUMACTL),
]
SHORT = {"-H": "hostfile", "-i": "include", "-e": "exclude", "-q": "quiet", "--num_accelerators": "num-gpus"}


def translate(call: Invocation) -> None:
    no_hostfile = call.given.get("hostfile") == ""
    given = call.given = {key: value for key, value in call.given.items() if value not in (None, "")}
    if given.keys() & {"include", "exclude"} and given.keys() & {"num_nodes", "num_gpus"}:
        raise InputError("--include and --exclude cannot go with --num_nodes or --num_gpus. Keep one kind.")
    call.copy("hostfile", "include", "exclude", "ssh_port", "no_local_rank", "quiet")
    call.copy_master()
    call.copy(log_dir="enable_each_rank_log")
    call.choose_interpreter()
    call.defaults.update(backend="deepspeed", local_rank_for_programs=True)
    if given.get("num_gpus"):
        call.settings["nproc_per_node"] = given["num_gpus"]
    if given.get("num_nodes"):
        call.settings["nnodes"] = [given["num_nodes"]]
    if given.get("log_level", "info") not in ("debug", "info"):
        call.settings["quiet"] = True
    if given.get("launcher") == "slurm":
        call.settings["transport"] = "slurm"
    if "venv_script" in given:
        call.settings["setup"] = f". {shlex.quote(os.path.abspath(os.path.expanduser(given['venv_script'])))}"
    if not call.hosts_are_ours and "hostfile" not in given and given.get("launcher") != "slurm":
        call.defaults.update(
            {"hostfile": DEFAULT_HOSTFILE}
            if os.path.isfile(DEFAULT_HOSTFILE) and not no_hostfile
            else {"hosts": THIS_MACHINE}
        )
    if given.get("elastic_training"):
        _elastic(call)
    elif given.keys() & {"min_elastic_nodes", "max_elastic_nodes"}:
        raise InputError("--min_elastic_nodes and --max_elastic_nodes need --elastic_training. Add it.")
    if given.get("no_ssh"):
        _this_node_only(call)
    elif "node_rank" in given:
        raise InputError("--node_rank needs --no_ssh. Add that, or leave it out to start every host from here.")


def _elastic(call: Invocation) -> None:
    most = call.given.get("max_elastic_nodes") or call.given.get("num_nodes")
    if not most and call.hosts_are_to_come:
        most = call.ours.get("nnodes", [1])[-1]
    most = most or len(select_hosts({**call.defaults, **call.ours, **call.settings}, call.environ).hosts)
    call.settings.update(
        nnodes=values.node_range(f"{call.given.get('min_elastic_nodes') or 1}:{most}"), no_local_rank=True
    )
    call.defaults.update(max_restarts=_ELASTIC_RESTARTS, role="trainer", rdzv_id=call.environ.get("ELASTIC_RUN_ID"))
    # Each round has a master of its own, which is what lets the first host die.
    if call.settings.pop("master_addr", None):
        call.say("--master_addr is not needed: each round meets at its first host")
    path = flags.value_in(call.words, ("--deepspeed_config", "--deepspeed-config", "--deepspeed", "--ds_config"))
    if path and (block := deepspeed_elasticity.read_block(path)):
        call.defaults["world_sizes"] = deepspeed_elasticity.world_sizes(block)
        call.defaults["env"] = [f"DEEPSPEED_ELASTICITY_CONFIG={json.dumps(block)}"]


def _this_node_only(call: Invocation) -> None:
    if call.hosts_are_ours or "hostfile" not in {**call.defaults, **call.settings} or "node_rank" not in call.given:
        raise InputError("--no_ssh needs deepspeed's own --hostfile and --node_rank. Give both.")
    hosts = select_hosts({**call.defaults, **call.settings}, call.environ).hosts[: call.given.get("num_nodes") or None]
    if call.given["node_rank"] >= len(hosts) or call.given.get("elastic_training"):
        raise InputError(f"with --no_ssh, --node_rank is 0 to {len(hosts) - 1}, and the job cannot be elastic.")
    host = hosts[call.given["node_rank"]]
    for key in ("hostfile", "include", "exclude"):
        call.settings.pop(key, None)
    call.defaults["master_addr"] = hosts[0].name
    call.settings.update(node_rank=call.given["node_rank"], nnodes=[len(hosts)])
    call.settings["hosts"] = THIS_MACHINE + (f" slots={host.slots}" if host.slots else "")
    if host.devices:
        call.settings["include"] = f"{THIS_MACHINE}:{','.join(map(str, host.devices))}"


LAUNCHER = Launcher(FLAGS, SHORT, translate)
