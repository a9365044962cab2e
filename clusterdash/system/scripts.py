"""Reading a command, and the scripts that it runs, for what says that it is meant to run once per host.

Nothing is executed. What reading misses, the hooks in helper/launchers.py find while the command runs.
"""

from __future__ import annotations

import os
import re

from clusterdash.system.environment import which
from clusterdash.system.resuming import Resuming

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from clusterdash.protocol.facts import Inside

ADOPTED = ("torchrun", "accelerate", "deepspeed")
_FOREIGN = ("mpirun", "mpiexec", "orterun", "mpiexec.hydra", "srun", "mlx.launch", "horovodrun")
TRANSLATED = ("torchrun", "deepspeed", "mlx.launch", "horovodrun", "mpirun", "mpiexec")  # as a command's first word
_MODULES = {
    **dict.fromkeys(("torch.distributed.run", "torch.distributed.launch"), "torchrun"),
    "accelerate.commands.launch": "accelerate",
}
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "source", ".")
_KEYWORDS = ("if", "then", "elif", "else", "do", "while", "until", "!", "{", "export", "local", "declare", "readonly")
# Programs that run one of their arguments.
_RUNNERS = ("env", "exec", "eval", "time", "nohup", "nice", "timeout", "stdbuf", "setsid", "numactl", "taskset", "nsys")
_ENVIRONMENTS = ("uv", "poetry", "pdm", "pipenv", "hatch", "pixi", "conda", "mamba", "micromamba")  # with `run`
_NAMING_OPTIONS = ("-n", "--name", "-e", "--environment", "--with", "--extra", "--group", "-p", "--python", "-o", "-u")
_NODE_VARIABLES = r"(?:PET_)?(?:NNODES|NODE_RANK)|RANK|WORLD_SIZE|LOCAL_RANK"
_HEREDOC = r"(?ms)<<-? *['\"]?([A-Za-z_]\w+)['\"]?([^\n]*)\n(.*?)^[ \t]*\1$"
_BRACES = r"\$\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]*\})*\})*\}"  # a default may hold other variables
_INSTALLS = (
    r"\b(uv|pip3?|poetry|pdm|pipenv|pixi|conda|(micro)?mamba) (.* )?(run|sync|add|remove|venv|(un)?install|update)\b"
    r"|^(\S*/)?(make|just)\b|\bsetup\.py\b"
)
_TOKEN = rf"""#.*|[\n;&|()`]|(?:{_BRACES}|\$\([^()\n]*\)(?=/)|"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|()`'"\\])+"""
_MAX_SIZE, _MAX_DEPTH, _MAX_STEPS = 1 << 20, 8, 50_000


def read(command: Sequence[str], cwd: str, search_path: str) -> Inside:
    reader = _Reader(cwd, search_path)
    reader.command(list(command), "", 0)
    reads = reader.reads - reader.derived
    counts_nodes = {"RANK", "WORLD_SIZE"} <= reads and "LOCAL_RANK" not in reads and bool(reader.launchers)
    by_name = any(name.endswith(("NNODES", "NODE_RANK")) for name in reads)
    adopted = [name for name in reader.launchers if name in ADOPTED]
    launcher = next(iter(adopted or reader.launchers), "")
    return {
        "launcher": launcher,
        "where": reader.launchers.get(launcher, ""),
        "adopted": adopted,
        "reads_place": counts_nodes or (by_name and (bool(launcher) or reads.isdisjoint({"RANK", "LOCAL_RANK"}))),
        "counts_nodes": counts_nodes,
        "reads_pet": any(name.startswith("PET_") for name in reads),
        "restarts": reader.resuming.restarts(),
        "mlx": reader.imports - {"mpi4py"} == {"mlx"},
        "mpi": "mpi4py" in reader.imports,
        "programs": reader.programs,
    }


def installs_packages(command: Sequence[str], cwd: str) -> bool:
    reader = _Reader(cwd, "")
    reader.command(list(command), "", 0)
    return reader.installs


def is_python(program: str) -> bool:
    return os.path.basename(program).startswith("python")


def program_name(argv: Sequence[str]) -> str:
    """The script's or the module's, also behind `python` or a shell."""
    behind = (is_python(argv[0]) or os.path.basename(argv[0]) in _SHELLS) and "-c" not in argv[:3]
    return os.path.basename(next((word for word in argv[behind:] if not word.startswith("-")), argv[0]))


def is_launcher(argv: Sequence[str]) -> bool:
    """Whether a process with these arguments is one whose ranks we can start."""
    return bool(argv) and program_name(argv) in (*ADOPTED, *_MODULES)


def instead_of(launcher: str) -> str:
    """What to do about a launcher whose ranks we cannot start."""
    if launcher == "srun":
        return "Remove srun from the script. Or replace srun with clusterdash there, and run the script directly"
    top = launcher if launcher in TRANSLATED else "mpirun"
    return f"Write `clusterdash {top} ...` on that line, and run the script directly"


class _Reader:
    def __init__(self, cwd: str, search_path: str) -> None:
        self.launchers: dict[str, str] = {}  # with the file and line of each
        self.reads: set[str] = set()
        self.derived: set[str] = set()  # variables that a script sets itself
        self.resuming = Resuming()
        self.imports: set[str] = set()
        self.programs: list[str] = []
        self.installs = False
        self._directories, self._search_path = [cwd], search_path
        self._values: dict[str, list[str]] = {}
        self._seen: set[str] = set()
        self._steps = 0

    def command(self, words: list[str], where: str, depth: int) -> None:
        """One simple command, with its quotes removed."""
        self._steps += 1
        while words and (words[0] in _KEYWORDS or re.match(r"\w+\+?=", words[0])):
            name, _, value = words.pop(0).partition("=")
            self._values.setdefault(name.rstrip("+"), []).append(value)
            if re.search(r"\$\{?GROUP_|^\d+$", value):
                self.derived.add(name)
        if not words or depth > _MAX_DEPTH or self._steps > _MAX_STEPS:
            return
        program, arguments = os.path.basename(words[0]), words[1:]
        self.installs |= bool(re.search(_INSTALLS, " ".join(words[:10])))
        if re.fullmatch(r"\$\{\w+\[[@*]\]\}", words[0]):  # an array, whose words were read where it was set
            self.command(arguments, where, depth + 1)
        elif variable := re.fullmatch(r"\$\{?(\w+|[@*])(?::?[-=](.*?))?\}?", words[0]):
            for value in dict.fromkeys([*self._values.get(variable[1].replace("*", "@"), ()), variable[2] or "python"]):
                self.command([*value.split(), *arguments], where, depth + 1)
        elif program in (*ADOPTED, *_FOREIGN, "accelerate-launch"):
            asks_only = arguments[:1] in (["--version"], ["--help"], ["-V"], ["-h"])
            if not asks_only and (program != "accelerate" or arguments[:1] == ["launch"]):
                self._launcher(program.removesuffix("-launch"), arguments, where)
        elif program in _RUNNERS or (program in _ENVIRONMENTS and "run" in arguments):
            self._runner(
                arguments[arguments.index("run") + 1 :] if program in _ENVIRONMENTS else arguments, where, depth
            )
        elif program in _SHELLS or re.fullmatch(r"python[\d.]*", program):
            self._interpreter(program, arguments, where, depth)
        elif program == "cd" and arguments:
            self._directories.append(os.path.join(self._directories[0], arguments[0]))
        elif re.match(r"mlx_(lm|vlm)\b", program):
            self.imports.add("mlx")
        elif "/" in words[0] or not depth:
            self._file(words[0], arguments, depth, shell=False)

    def _launcher(self, name: str, arguments: list[str], where: str) -> None:
        self.launchers.setdefault(name, where)
        self.resuming.launcher(arguments)

    def _runner(self, arguments: list[str], where: str, depth: int) -> None:
        for at, word in enumerate(arguments):
            is_a_value = at > 0 and arguments[at - 1] in _NAMING_OPTIONS
            if word == "-m" and at + 1 < len(arguments) and "." in arguments[at + 1]:
                self._interpreter("python", arguments[at:], where, depth)
            elif not is_a_value and word != "profile" and not re.match(r"-|[\d.,:x-]+[smhd]?$|\w+=", word):
                self.command([*(word.split() or [""]), *arguments[at + 1 :]], where, depth)
                return

    def _interpreter(self, program: str, arguments: list[str], where: str, depth: int) -> None:
        for at, (word, following) in enumerate(zip(arguments, [*arguments[1:], ""])):
            if re.fullmatch(r"-\w*c", word) and program in _SHELLS:
                self._shell(following, where, False, depth + 1)
            elif word == "-m" and following in _MODULES:
                self._launcher(_MODULES[following], arguments, where)
            elif word == "-m" and re.match(r"mlx_(lm|vlm)\b", following):
                self.imports.add("mlx")
            elif word == "-m" and re.match(r"mpi4py\b", following):
                self.imports.add("mpi4py")
            elif word == "-m":
                self._file(following.replace(".", "/") + ".py", [], depth, shell=False)
            elif word.startswith(("-", "+")) or word == "pipefail":
                continue
            else:
                self._file(word, arguments[at + 1 :], depth, shell=program in _SHELLS)
            return

    def _file(self, name: str, arguments: list[str], depth: int, shell: bool) -> None:
        name = re.sub(r".*[$})][^/]*/", "", name)  # "$ROOT/x.sh" most likely lies near
        places = (os.path.join(directory, os.path.expanduser(name)) for directory in self._directories)
        path = next(filter(os.path.isfile, places), None) or which(name, self._search_path, self._directories[0])
        if not path or path in self._seen:
            return
        self._seen.add(path)
        text = text_of(path)
        if shell or name.endswith(".sh") or re.match(r"#!.*sh\b", text):
            self._directories.append(os.path.dirname(path))
            self._values.setdefault("@", []).append(" ".join(arguments))
            self._shell(text, name, True, depth + 1)
        elif name.endswith(".py") or re.match(r"#!.*python", text):
            self.programs.append(path)
            self._python(text, name, depth)

    def _shell(self, text: str, where: str, numbered: bool, depth: int) -> None:
        self.resuming.shell(text)
        for source, commands in _statements(text):
            values = (value for name in re.findall(r"\$\{?(\w+)", source) for value in self._values.get(name, ()))
            self.resuming.statement(source, [words for _, words, _ in commands], " ".join(values))
            for line, words, raw in commands:
                only_prints = "(?!:?-)" if words[0] in ("echo", "printf") else ""  # and does not count on a value
                self.reads.update(re.findall(rf"\$\{{?({_NODE_VARIABLES})\b{only_prints}", raw))
                self.command(words, f"{where}, line {line}" if numbered else where, depth)

    def _python(self, text: str, name: str, depth: int) -> None:
        if not re.search(r"\bRANK\b", text):  # else it shares out its work by our usual variables
            self.imports.update(re.findall(r"(?m)^[ \t]*(?:lazy +)?(?:import|from) +(mlx|torch)(?:_lm|_vlm)?\b", text))
        starts_programs = re.search(r"subprocess\.|os\.(system|exec)|torch\.distributed(\.| import )run", text)
        if not starts_programs or re.search(r"LOCAL_RANK|init_process_group", text):  # that is a rank's own script
            return
        import ast
        import warnings

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the script's style, such as a "\d"
                nodes = list(ast.walk(ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError):
            return
        if any(name in text for name in (*ADOPTED, "torch.distributed")):  # else it may only prepare the data
            self.resuming.python(text)
        for node in nodes:
            where, words = f"{name}, line {getattr(node, 'lineno', 0)}", []
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                if any(f"{prefix}{alias.name}.".startswith("torch.distributed.run.") for alias in node.names):
                    words = ["torchrun"]
            elif isinstance(node, ast.List) and len(node.elts) > 1:
                words = [str(one.value) if isinstance(one, ast.Constant) else "python" for one in node.elts]
                words = words if any(word.startswith("-") for word in words) else []
            elif (
                isinstance(node, ast.Call) and node.args and ast.unparse(node.func).startswith(("subprocess.", "os.sy"))
            ):
                first = node.args[0].values[0] if isinstance(node.args[0], ast.JoinedStr) else node.args[0]
                words = str(first.value).split() if isinstance(first, ast.Constant) else []
            if not words or os.path.basename(words[0]) not in _FOREIGN:  # in a program, those are seldom the job
                self.command(words, where, depth + 1)


def text_of(path: str) -> str:
    """Empty for a binary file, and for one that we may not read."""
    try:
        with open(path, "rb") as file:
            head = file.read(256)
            return "" if b"\0" in head else (head + file.read(_MAX_SIZE)).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def _without_body(heredoc: re.Match[str]) -> str:
    """What the body expands stays for resuming.py, in a form that is not taken for a command's own words."""
    names = re.findall(r"\$\{?(\w+)", heredoc[3])
    expanded = "".join(f"\0{name}" for name in names) + "\0/date" * ("$(date" in heredoc[3])
    return f"{heredoc[2]} {expanded}" + "\n" * heredoc[0].count("\n")


def _statements(text: str) -> Iterator[tuple[str, list[tuple[int, list[str], str]]]]:
    """Each with its text, and its simple commands: their line, words, and text as the shell would expand it."""
    text = re.sub(_HEREDOC, _without_body, text.replace("\r\n", "\n"))
    text = text.replace("\\\n", " \v")  # still counted as a line
    tokens: list[str] = []
    commands: list[tuple[int, list[str], str]] = []
    line, counted_to, open_brackets, began = 1, 0, 0, 0
    for found in re.finditer(_TOKEN, text + "\n"):
        token = found[0]
        if token not in "\n;&|()`":
            if not tokens:
                line += len(re.findall("[\n\v]", text[counted_to : found.start()]))
                counted_to = found.start()
            tokens += [token] * (token[0] != "#")
            continue
        is_a_name = len(tokens) == 1 and (token in "(|" or (token == ")" and not open_brackets))  # a function or case
        if tokens and (not is_a_name or "=" in tokens[0]):
            commands.append((line, [re.sub(r"[\"']", "", word) for word in tokens], " ".join(tokens)))
        tokens, open_brackets = [], max(0, open_brackets + (token == "(") - (token == ")"))
        if token in "\n;" and not open_brackets:
            source = re.sub(r"(^|\s)#.*", "", text[began : found.start()]).strip()
            if not source.endswith(("&&", "|")):
                yield source, commands
                commands, began = [], found.end()
    yield text[began:], commands
