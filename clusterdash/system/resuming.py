"""Whether a wrapper script chooses a checkpoint for its ranks, so that a restart must run it from the top.

We follow what the script learns from files, through its variables and conditions, to each call of a launcher.
"""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from clusterdash.protocol.facts import Restart

# The graph's nodes are variables, statements, and these.
_FILES, _CHECKPOINT, _NEW_NAME = "<files>", "<checkpoint>", "<new name>"
_SURROUNDINGS = "<surroundings>"  # exported variables, the directory, and files of settings

_SAYS_CHECKPOINT = (
    r"(?i)ckpt|checkpoint|latest|resum|--load\b|--continue|\bls -\w*t|(step|epoch|iter)_\*|\.(pth?|safetensors|npz)\b"
)
_PYTHON_LOOKS = r"\b(r?glob|listdir|scandir|iterdir|exists|is_?file|is_?dir|\w*(last|latest)_?(checkpoint|ckpt)\w*)\b"
_TESTS_FILE = (
    r"(\[|\btest|!|&&|\|\||-[ao]) -[defsrLh] |^(ls|compgen|grep) |\bread .*< "
    r"|^(el)?if (! )?(?!\[|test |command |true)\w"  # a program, which may look at any file
    r"|(\bfor \w+ in |=\( *|\( *(echo|printf \S+) )[^\s()]*\*"  # a glob
)
_SUBSTITUTION = r"(?:[$<]\((?!\()|(?<=[=\s\"])`)\s*(?:cd [^&;]*(?:&&|;) *)?(?:\w+=\S+ )?(?:/\S*/)?(?=(.{0,300}))"
_READS_NO_FILE = (
    r"(dirname|basename|pwd|cd|nproc|hostname|nvidia-smi|scontrol|date|which|command|whoami|id|uname|git|expr|seq|shuf"
    r"|echo|printf|conda|mktemp|uuidgen|openssl|wc|ip|getent)\b|(readlink|realpath) [^)]*(\$\{?0|SOURCE|\.\.)"
    rf"|\S*python[\d.]* -c (?!.*({_PYTHON_LOOKS}|open\())|[^)]*(/dev/(?!null)|/proc/)"
)
_MAKES_NAME = (
    r"[(`/ ](date|uuidgen|mktemp -d|openssl rand)\b|\$\{?(RANDOM|EPOCH)|\$\$|\)T\b|/urandom|/random/uuid"
    r"|\bls (?!/dev)[^|]*\| *wc |^while \[+ -[de] "  # a folder's next number
)
_LABEL = r"(\btee( -a)?|>|--(run.?name|wandb\S*|master.port|rdzv.id)=?) *(\$\(+[^)]*\)|\S)+"  # such as a log's name
# Variables that say where ranks run or what they may use. No checkpoint or folder is chosen through them.
_SETTING = (
    r"(?i)addr|(^|_)(n|num)?(port|gpu|proc|node|host|rank|world|device|cuda|nccl|wandb|python)"
    r"|(token|key|home)$|^(ld_\w+_)?path$"
)
_CHANGES_SETTINGS = r"(^|[\s;&|])(cd|sed|ln|yq|envsubst) |\x00|> *\S+\.(ya?ml|json|toml)\b"
_DISPOSABLE = r"(?i)tmp|cache|/dev/|(\b|_)log|\.lock|build|egg|wandb|tensorboard"
_UTILITIES = ("echo", "printf", "cd", "mkdir", "rm", "cp", "mv", "ln", "tee", "source", ".", "set", "[", "[[", "test")
_KEYWORDS = ("then", "else", "do", "{", "!")


class Resuming:
    """Is told each statement of the scripts, in their order."""

    def __init__(self) -> None:
        self._sources: dict[str, set[str]] = {}  # by node: those that its value depends on
        self._node = ""  # of the current statement
        self._words: list[str] = []
        self._blocks: list[str] = []  # the conditions that it is inside
        self._calls: dict[str, list[_Call]] = {}  # by the program that the ranks run
        self._other_calls: list[_Call] = []  # of programs that may have a launcher inside
        self._deletions: list[tuple[list[str], set[str]]] = []  # paths, and conditions
        self._functions: set[str] = set()

    def shell(self, text: str) -> None:
        """Before a script's statements."""
        self._functions.update(re.findall(r"(?m)^[ \t]*(?:function +(?=\w)|(?=[\w-]+ *\(\)))([\w-]+)", text))

    def statement(self, text: str, commands: Sequence[Sequence[str]], values: str) -> None:
        """`values` are those of the variables in it."""
        self._node = self._add_statement(_used_by(re.sub(_LABEL, "", text), values))
        self._words = [word for words in commands for word in words]
        for words in commands:
            self._command([word for word in words if word not in _KEYWORDS] or [":"], text, values)
        if re.search(_CHANGES_SETTINGS, text) or ("cp" in self._words and self._is_about_checkpoint()):
            self._add(_SURROUNDINGS, [self._node, *self._blocks * self._is_about_checkpoint()])

    def python(self, text: str) -> None:
        """Before the calls of a Python script. We judge it by its lines, and follow no variable."""
        found = set()
        for line in map(str.strip, text.splitlines()):
            if line.startswith(("#", "import ", "from ", "assert ", "if not ")):
                continue
            if re.search(r"\b(now|strftime|uuid4|mkdtemp)\(|^while .*exists", line):
                found.update([_NEW_NAME] * (not re.search(r"(?i)(\b|_)log|print", line)))
            elif re.search(rf"{_PYTHON_LOOKS}\(|open\(.*\.read", line):
                found.update([_FILES, *[_CHECKPOINT] * bool(re.search(_SAYS_CHECKPOINT, line))])
            if re.search(r"rmtree\(|[\"']rm\b", line):
                self._deletions.append((["outputs"], set()))
        self._node = self._add_statement(found | {self._node})
        self._other_calls.append(self._call(blocks=[]))

    def launcher(self, arguments: Sequence[str]) -> None:
        """The current statement calls one."""
        program = next((os.path.basename(word) for word in arguments if word.endswith(".py")), "")
        self._calls.setdefault(program, []).append(self._call(list(self._blocks)))

    def restarts(self) -> dict[str, Restart]:
        """By program. The empty name stands for any other."""
        found = {program: self._restart(calls) for program, calls in self._calls.items()}
        first = next(iter(found.values())) if found else self._restart(self._other_calls)
        return {"": first, **found}

    def _restart(self, calls: Sequence[_Call]) -> Restart:
        # A condition matters only if it chooses between calls.
        nodes = [node for call in calls for node in (*call.nodes, *call.blocks * (len(calls) > 1))]
        causes, words = self._behind(nodes), {word for call in calls for word in call.words}
        if _FILES not in causes:
            return "ranks"
        deletes = any(
            not re.search(_DISPOSABLE, path) or path in words
            for paths, conditions in self._deletions[: max(call.deletions for call in calls)]
            for path in paths
            if _FILES not in self._behind(conditions & causes)  # else it does so only if there is nothing to resume
        )
        seeks_checkpoint = _CHECKPOINT in causes or any(re.search(r"(?i)resum|^--load$", word) for word in words)
        if deletes or _NEW_NAME in causes:
            return "unsure" if seeks_checkpoint else "ranks"
        return "top" if seeks_checkpoint else "top in the first stage"

    def _call(self, blocks: list[str]) -> _Call:
        surroundings = self._sources.get(_SURROUNDINGS, ())
        return _Call([self._node, *surroundings], blocks, self._words, len(self._deletions))

    def _command(self, words: list[str], text: str, values: str) -> None:
        first, node = words[0], self._node
        if first in ("if", "for", "while", "until", "case"):
            self._blocks.append(node)
        elif first == "elif" and self._blocks:
            self._add(self._blocks[-1], [node])
        elif first in ("fi", "done", "esac") and self._blocks:
            self._add(self._blocks.pop(), [node])  # as in `done < list`
        names = _assigned(words)
        for name in names:
            if not re.search(_SETTING, name) or _CHECKPOINT in self._sources[node]:
                self._add(name, [node, *self._blocks])
                self._add(_SURROUNDINGS, [name] * (first == "export"))
        if first in self._functions or first in ("set", "bash", "sh") or first.endswith(".sh"):
            self._add("@", [node, *self._blocks])
        if paths := _deleted(words, text, values):
            self._deletions.append((paths, {node, *self._blocks}))
        elif len(words) > 1 and not names and first not in _UTILITIES and _FILES not in self._sources[node]:
            self._other_calls.append(self._call(blocks=[]))

    def _is_about_checkpoint(self) -> bool:
        return any(self._sources[node] >= {_FILES, _CHECKPOINT} for node in (self._node, *self._blocks))

    def _add_statement(self, sources: set[str]) -> str:
        node = f"<{len(self._sources)}>"
        self._sources[node] = sources
        return node

    def _add(self, node: str, sources: Iterable[str]) -> None:
        self._sources.setdefault(node, set()).update(sources)

    def _behind(self, nodes: Iterable[str]) -> set[str]:
        found, due = set(), list(nodes)
        while due:
            if (node := due.pop()) not in found:
                found.add(node)
                due += self._sources.get(node, ())
        return found


class _Call:
    def __init__(self, nodes: list[str], blocks: list[str], words: list[str], deletions: int) -> None:
        self.nodes, self.blocks, self.words = nodes, blocks, words
        self.deletions = deletions  # how many come before it


def _used_by(text: str, values: str) -> set[str]:
    used = {"@" if name in "@*" or name.isdigit() else name for name in re.findall(r"[$\0]\{?#?(\w+|[@*])", text)}
    if re.search(_MAKES_NAME, text):
        used.add(_NEW_NAME)
    commands = re.findall(_SUBSTITUTION, text, re.DOTALL)
    if re.search(_TESTS_FILE, text) or any(not re.match(_READS_NO_FILE, command) for command in commands):
        used.update([_FILES, *[_CHECKPOINT] * bool(re.search(_SAYS_CHECKPOINT, f"{text} {values}"))])
    return used


def _assigned(words: Sequence[str]) -> list[str]:
    first = words[0]
    names = re.findall(r"\$\{(\w+):?=", " ".join(words))
    if first in ("export", "local", "declare", "readonly") or "=" in first:
        names += [found[1] for word in words if (found := re.match(r"(\w+)\+?=", word))]
    if first in ("for", "read", "export", "mapfile", "readarray") or list(words[:2]) == ["printf", "-v"]:
        names += [word for word in words[1 : 2 if first == "for" else None] if word.isidentifier()]
    return names


def _deleted(words: Sequence[str], text: str, values: str) -> list[str]:
    """The paths, if they may hold checkpoints."""
    first, paths = os.path.basename(words[0]), [word for word in words[1:] if not word.startswith("-")]
    if first in ("make", "git"):
        return paths * ("clean" in words)
    if first in ("find", "xargs"):
        keeps_the_newest = re.search(r"tail -n \+|head -n -", text)
        return [text] if {"rm", "-delete"} & set(words) and not keeps_the_newest else []
    takes_folders = first == "mv" or any(re.match(r"-\w*[rR]|--recursive", word) for word in words)
    is_checkpoint = re.search(rf"{_SAYS_CHECKPOINT}|\*", " ".join([*paths, values])) if first == "rm" else None
    return paths if first in ("rm", "mv") and (takes_folders or is_checkpoint) else []
