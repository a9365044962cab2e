"""mpirun's command line, as Open MPI and MPICH spell it."""

import re

from clusterdash.cli.launchers.base import Invocation, Launcher, like, needless, refused
from clusterdash.errors import InputError
from clusterdash.hosts.model import MAX_RANKS
from clusterdash.job import values
from clusterdash.job.options import Option, switch

_TWO_WORDS = {
    **{f"{dashes}{name}": f"--{name}" for name in ("mca", "gmca", "prtemca", "pmixmca") for dashes in ("-", "--")},
    **dict.fromkeys(("-genv", "-env"), "-x"),
}
_PASSED_ON = ("mca", "gmca", "prtemca", "pmixmca", "bind-to")

FLAGS = [
    Option("np", "N", values.whole_number(1, MAX_RANKS), "the number of ranks"),
    Option("host", "LIST", values.text, "such as a:4,b:4", repeats=True),
    like("hostfile"),
    Option("npernode", "N", values.whole_number(1, 1024), "ranks a host"),
    switch("pernode", "one rank a host"),
    Option("map-by", "POLICY", values.text, "only slot and ppr:N:node"),
    Option("export", "K[=V]", values.text, "set or forward a variable", repeats=True),
    like("cwd", "wdir"),
    *(Option(name, "ARGS", values.text, "passed on to mpirun", repeats=True) for name in _PASSED_ON),
    switch("timestamp-output", "start each line with its time"),
    switch("oversubscribe", "more ranks than slots"),
    *(needless(name, "", "it is always so") for name in ("allow-run-as-root", "tag-output", "report-bindings")),
    *(refused(name, "Ranks are numbered host by host. Use --hosts.") for name in ("rank-by", "rankfile", "bynode")),
    refused("prefix", "Put Open MPI on each host's PATH, or use --setup."),
]
SHORT = {
    **{f"-{flag.name}": flag.name for flag in FLAGS},
    **dict.fromkeys(("-n", "--n", "-c"), "np"),
    **dict.fromkeys(("-H", "-hosts", "--hosts"), "host"),
    **dict.fromkeys(("-f", "-machinefile", "--machinefile"), "hostfile"),
    **dict.fromkeys(("-N", "-ppn"), "npernode"),
    **dict.fromkeys(("-wd", "--wd"), "wdir"),
    "-x": "export",
}


def regroup(argv: list[str]) -> list[str]:
    """`--mca NAME VALUE` as one word."""
    words, rest, takes_value = [], list(argv), {f"--{flag.name}" for flag in FLAGS if flag.metavar}
    while rest and rest[0].startswith("-") and rest[0] != "--":
        flag = rest.pop(0)
        if flag in _TWO_WORDS and len(rest) > 1:
            words.append(f"{_TWO_WORDS[flag]}={rest.pop(0)}={rest.pop(0)}")
        else:
            words += [flag, *([rest.pop(0)] if rest and f"--{SHORT.get(flag, flag[2:])}" in takes_value else [])]
    return words + rest


def translate(call: Invocation) -> None:
    given = call.given
    if ":" in call.words:
        raise InputError("several programs in one job are not supported. Choose by $OMPI_COMM_WORLD_RANK in a script.")
    call.copy("hostfile", cwd="wdir", timestamps="timestamp_output")
    call.defaults["backend"] = "mpi"
    if "host" in given:
        call.settings["hosts"] = ",".join(given["host"])
    each = given.get("npernode") or int(given.get("pernode", False)) or _ranks_a_host(given.get("map_by", "slot"))
    if each := each or _even_share(call):
        call.settings["nproc_per_node"] = each
        if "np" in given and given["np"] % each:
            raise InputError(f"-np {given['np']} is not a multiple of {each} ranks a host. Make them agree.")
        if "np" in given:
            call.settings["nnodes"] = [given["np"] // each]
    elif "np" in given:
        call.settings.update(total_ranks=given["np"], oversubscribe=given.get("oversubscribe", False))
    # mpirun only warns of a variable that is not set.
    exported = [setting for setting in given.get("export", ()) if "=" in setting or setting in call.environ]
    call.settings["env"] = [like("env").parse(setting) for setting in exported]
    call.settings["mpi_arg"] = [
        [f"--{name}", *value.split("=", 1)] for name in _PASSED_ON for value in given.get(name.replace("-", "_"), ())
    ]


def _even_share(call: Invocation) -> int:
    """Of -np, for hosts that a scheduler picks, since they have no slots. 0 if our own options do not say."""
    if not call.hosts_are_to_come or "np" not in call.given:
        return 0
    if isinstance(each := call.ours.get("nproc_per_node"), int):
        return each
    share, rest = divmod(call.given["np"], hosts := call.ours.get("nnodes", [1])[-1])
    if rest:
        raise InputError(f"-np {call.given['np']} is not a multiple of --nnodes {hosts}. Make them agree.")
    return int(share) if hosts > 1 else 0


def _ranks_a_host(policy: str) -> int:
    """0 for as many as it has slots."""
    if found := re.fullmatch(r"(?i)(?:slot|ppr:(\d{1,4}):node)(?::oversubscribe)?", policy):
        return int(found[1] or 0)
    raise InputError(f"--map-by {policy[:80]} is not supported. Use slot, or ppr:N:node.")


LAUNCHER = Launcher(FLAGS, SHORT, translate, regroup)
