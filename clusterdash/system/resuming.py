"""Whether a wrapper script chooses a checkpoint for its ranks, so that a restart must run it from the top.

We follow what the script learns from files, through its variables and conditions, to the call of its launcher.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

# Besides variables and conditions, these are the nodes of the graph.
_FILES, _NAMED_FILES, _NEW_NAME, _CALL, _OTHER_CALL = "<files>", "<checkpoint>", "<new name>", "<call>", "<other>"

_WEIGHTS = r"\.(pt|pth|ckpt|safetensors|npz)\b"
_CHECKPOINT = rf"(?i)ckpt|checkpoint|latest|resume|snapshot|{_WEIGHTS}"
_SETS_RESUME = r"(?i)(^|\s)\w+\+?=.{0,2}(--)?resume"
_PYTHON_LOOKS = r"\b(r?glob|listdir|scandir|iterdir|exists|is_?file|is_?dir|\w*last_checkpoint)\("
_READERS = (
    r"(ls|find|cat|stat|compgen|grep|jq|head|tail|aws|gsutil|bash|sh|\S+\.(sh|py)) |readlink (?![^)]*(\$\{?0|SOURCE))"
    rf"|\S*python[\d.]* (?!-c)|\S*python[\d.]* -c .*({_PYTHON_LOOKS}|open\()"
)
_TESTS_FILE = (
    r"(\[|\btest|!|&&|\|\||-[ao]) -[defsrLh] |^(ls|compgen|grep) |\bread .*< "
    r"|(\bfor \w+ in |=\( *)[^\s()]*\*"  # a glob
)
_USES_RESULT = r"(\$\(|<\(|`|\b(if|elif|while|until)( !)? ) *"
_MAKES_NAME = r"(\$\(|`) *(date|mktemp|uuidgen)\b|\$\{?RANDOM|\$\$"
_LOG_FILE = r"(\btee( -a)?|>) *(\$\([^)]*\)|\S)+"
# Variables that say where ranks run or what they may use. No checkpoint is chosen through them.
_SETTING = (
    r"(?i)addr|(^|_)port|gpu|proc_|nproc|node|host|rank|world|device|cuda|nccl|python"
    r"|(token|key|home)$|^(ld_\w+_)?path$"
)
_UTILITIES = ("echo", "printf", "cd", "mkdir", "rm", "cp", "mv", "ln", "tee", "source", ".", "set", "[", "[[", "test")
_KEYWORDS = ("then", "else", "do", "{", "!")


class Resuming:
    """Is told each statement of the scripts, in their order."""

    def __init__(self) -> None:
        self._sources: dict[str, set[str]] = {}  # by node: those that its value depends on
        self._blocks: list[str] = []  # the conditions that we are inside
        self._statement: set[str] = set()  # all that the current one depends on
        self._deletions: list[set[str]] = []  # each with its conditions
        self._deletions_before_call: int | None = None
        self._functions: set[str] = set()
        self._names_checkpoint = False

    def shell(self, text: str) -> None:
        """Before a script's statements."""
        self._functions.update(re.findall(r"(?m)^\s*(?:function +(?=\w)|(?=[\w-]+ *\(\)))([\w-]+)", text))

    def statement(self, text: str, commands: Sequence[Sequence[str]], values: str) -> None:
        """`values` are those of the variables in it."""
        own = self._used_by(re.sub(_LOG_FILE, "", text), values)
        self._names_checkpoint |= _NAMED_FILES in own or bool(re.search(_SETS_RESUME, text))
        node = f"<{len(self._sources)}>"
        self._sources[node] = own
        self._statement = {node, *self._blocks}
        for words in commands:
            self._command([word for word in words if word not in _KEYWORDS] or [":"], node, values)

    def python(self, text: str) -> None:
        """A Python script that calls a launcher. Its flow is not followed."""
        lines = "\n".join(line for line in text.splitlines() if re.search(_PYTHON_LOOKS, line))
        if lines:
            self._add(_CALL, [_FILES, *[_NAMED_FILES] * bool(re.search(_CHECKPOINT, lines))])
        if re.search(r"\b(now|strftime|uuid4|mkdtemp)\(", text):
            self._add(_CALL, [_NEW_NAME])
        self._deletions += [set()] * ("rmtree(" in text)
        self.launcher()

    def launcher(self) -> None:
        """The current statement calls one."""
        self._add(_CALL, self._statement)
        self._deletions_before_call = len(self._deletions)

    def verdict(self) -> tuple[bool, bool]:
        """Whether it seeks a checkpoint, and whether its call depends on any file.

        A script that would delete its outputs, or choose a new name for them, needs strong evidence.
        """
        was_found = self._deletions_before_call is not None
        causes = self._behind([_CALL] if was_found else [_CALL, _OTHER_CALL])
        deletions = self._deletions[: self._deletions_before_call]
        is_harmless = _NEW_NAME not in causes and all(_FILES in self._behind(one & causes) for one in deletions)
        follows_files = _FILES in causes
        seeks = _NAMED_FILES in causes or (self._names_checkpoint and (follows_files or is_harmless))
        return seeks, follows_files and is_harmless

    def _used_by(self, text: str, values: str) -> set[str]:
        used = {"@" if name in "@*" or name.isdigit() else name for name in re.findall(r"\$\{?#?(\w+|[@*])", text)}
        readers = "|".join([_READERS, "<", *(rf"{name}\b" for name in self._functions)])
        if re.search(f"{_TESTS_FILE}|{_USES_RESULT}({readers})", text):
            is_named = re.search(_CHECKPOINT, text) or re.search(_WEIGHTS, values)
            used.update([_FILES, *[_NAMED_FILES] * bool(is_named)])
        return used | ({_NEW_NAME} if re.search(_MAKES_NAME, text) else set())

    def _command(self, words: list[str], node: str, values: str) -> None:
        first = words[0]
        if first in ("if", "for", "while", "until", "case"):
            self._blocks.append(node)
        elif first == "elif" and self._blocks:
            self._add(self._blocks[-1], [node])
        elif first in ("fi", "done", "esac") and self._blocks:
            self._add(self._blocks.pop(), [node])  # as in `done < list`
        names = [found[1] for word in words if (found := re.match(r"(\w+)\+?=", word))]
        names = names if first in ("export", "local", "declare", "readonly") or "=" in first else []
        if first in ("for", "read", "export", "mapfile", "readarray"):
            names += [word for word in words[1 : 2 if first == "for" else None] if word.isidentifier()]
        for name in (name for name in names if not re.search(_SETTING, name)):
            self._add(name, self._statement)
            self._add(_CALL, [name] * (first == "export"))
        if first in (*self._functions, "set", "bash", "sh") or first.endswith(".sh"):
            self._add("@", self._statement)
        if _deletes_outputs(words, values):
            self._deletions.append(self._statement)
        elif len(words) > 1 and not names and first not in _UTILITIES and self._blocks[-1:] != [node]:
            self._add(_OTHER_CALL, self._statement if self._sources[node].isdisjoint([_FILES]) else ())

    def _add(self, node: str, sources: Iterable[str]) -> None:
        self._sources.setdefault(node, set()).update(sources)

    def _behind(self, nodes: Iterable[str]) -> set[str]:
        found, due = set(), list(nodes)
        while due:
            if (node := due.pop()) not in found:
                found.add(node)
                due += self._sources.get(node, ())
        return found


def _deletes_outputs(words: Sequence[str], values: str) -> bool:
    if words[0] not in ("rm", "mv") and "-delete" not in words:
        return False
    paths = [word for word in words[1:] if not re.search(r"(?i)^-|tmp|cache|/dev/|(\b|_)log|\.lock|build|egg", word)]
    takes_folders = words[0] != "rm" or any(re.match(r"-\w*[rR]|--recursive", word) for word in words)
    return bool(paths) and (takes_folders or bool(re.search(rf"{_CHECKPOINT}|\*", " ".join([*paths, values]))))
