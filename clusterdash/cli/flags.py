"""Reading options off a command line.

Not argparse: it refuses values that start with a dash, and looks into the script's own arguments.
"""

from collections.abc import Iterable, Mapping, Sequence

from clusterdash.errors import InputError, did_you_mean
from clusterdash.job.options import Option, Settings

HELP_WIDTH = 79
_SBATCH_FLAGS = ("--partition", "--account", "--qos", "--time", "--gres", "--mem", "--constraint", "--cpus-per-task")
# Flags of sbatch and docker, with ours for the same.
_FOREIGN_FLAGS = {
    **{flag: f"--slurm-arg={flag}=VALUE" for flag in _SBATCH_FLAGS},
    **dict.fromkeys(("--volume", "-v"), "--mount"),
}


def spellings(options: Iterable[Option], short: Mapping[str, str] | None = None) -> dict[str, Option]:
    """Each option by `--its-name` and `--its_name`. `short` adds other spellings, by name."""
    table = {spelling: option for option in options for spelling in (f"--{option.name}", f"--{option.key}")}
    return {**table, **{flag: table[f"--{name}"] for flag, name in (short or {}).items() if f"--{name}" in table}}


def read(
    argv: Sequence[str], table: Mapping[str, Option], *, anywhere: bool = False, ends: Sequence[str] = ()
) -> tuple[Settings, list[str]]:
    """The options, and the other words. Options end at `--`, at `ends`, and unless `anywhere` at the first word."""
    settings: Settings = {}
    words: list[str] = []
    rest = list(argv)
    while rest and rest[0] != "--" and rest[0] not in ends:
        if rest[0].startswith("-") and rest[0] != "-":
            _take_option(rest, table, settings)
        elif anywhere:
            words.append(rest.pop(0))
        else:
            break
    return settings, words + rest


def _take_option(rest: list[str], table: Mapping[str, Option], settings: Settings) -> None:
    word = rest.pop(0)
    flag, has_value, value = word.partition("=")
    if flag not in table and word[2:].isdigit() and word[:2] in table and table[word[:2]].metavar:  # -n4
        flag, has_value, value = word[:2], "=", word[2:]
    if flag not in table:
        hint = did_you_mean(flag, (flag for flag in table if "_" not in flag)) or " See --help."
        if (ours := _FOREIGN_FLAGS.get(flag, "")).partition("=")[0] in table:
            hint = f" Did you mean {ours}?"
        raise InputError(f"unknown option {flag[:80]}.{hint}")
    option = table[flag]
    if not has_value:
        if option.metavar and (not rest or rest[0] in table):
            raise InputError(f"{flag} needs a value: {flag} {option.metavar}")
        value = rest.pop(0) if option.metavar else "true"
    try:
        parsed = option.parse(value)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
    settings[option.key] = [*settings.get(option.key, ()), parsed] if option.repeats else parsed


def value_in(words: Sequence[str], names: Sequence[str]) -> str | None:
    """The value that a script's own arguments give one of these flags."""
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        name, has_value, value = word.partition("=")
        if name in names and (has_value or not following.startswith("-")):
            return value if has_value else following
    return None


def describe(options: Iterable[Option], short: Mapping[str, str] | None = None) -> str:
    """Lines for --help."""
    import textwrap

    letters = {name: flag + ", " for flag, name in (short or {}).items()}
    lines = []
    for option in options:
        usage = f"  {letters.get(option.name, '')}--{option.name} {option.metavar}"
        text = f"\n{'':<25}".join(textwrap.wrap(option.help, HELP_WIDTH - 25, break_on_hyphens=False))
        lines.append(f"{usage:<25}{text}" if len(usage) < 25 else f"{usage}\n{'':<25}{text}")
    return "\n".join(lines)
