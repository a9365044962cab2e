"""Which of the hosts that are present form the largest valid job."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence

from clusterdash.tuples import NamedTuple

Fits = Callable[[Sequence[str]], bool] | None
_MAX_SETS_TRIED = 5000


class Candidate(NamedTuple):
    order: int  # its place in the hostfile
    size: int
    home: str  # equal for hosts that share the working directory


class Rules(NamedTuple):
    min_nodes: int
    max_nodes: int
    max_restarts: int = 0
    world_sizes: Sequence[int] = ()
    rank0_may_move: bool = False
    open_ended: bool = False  # hosts that nobody knows of yet may come at any time, so a last call is worth waiting for
    replenished: bool = False  # a host that is lost may be replaced by one that is not here yet


def choose(
    candidates: Mapping[str, Candidate],
    rules: Rules,
    incumbents: Collection[str] = (),
    home: str | None = None,
    fits: Fits = None,
) -> list[str]:
    """The hosts by node rank, or none if there are too few. Incumbents keep their places; rank 0 stays at `home`."""
    in_order = sorted(candidates, key=lambda name: (candidates[name].order, _natural(name)))
    staying = set(incumbents)
    preferred = sorted(in_order, key=lambda name: name not in staying)
    anchor = [] if home is None or rules.rank0_may_move else [n for n in preferred if candidates[n].home == home][:1]
    if home is not None and not rules.rank0_may_move and not anchor:
        return []
    ordered = anchor + [name for name in preferred if name not in anchor]
    sizes = tuple(candidates[name].size for name in ordered)
    if fits:
        chosen = _first_that_fits(ordered, sizes, len(anchor), rules, fits)
    elif rules.world_sizes:
        bounds = rules.min_nodes, rules.max_nodes
        chosen = {ordered[index] for index in _largest_valid(sizes, len(anchor), bounds, frozenset(rules.world_sizes))}
    else:
        chosen = set(ordered[: rules.max_nodes])
    ranked = [name for name in in_order if name in chosen]
    if anchor and ranked:
        first = next(name for name in ranked if candidates[name].home == home)
        ranked = [first, *(name for name in ranked if name != first)]
    return ranked if len(ranked) >= rules.min_nodes else []


@functools.lru_cache(maxsize=8)
def _largest_valid(
    sizes: tuple[int, ...], fixed: int, bounds: tuple[int, int], valid: frozenset[int]
) -> tuple[int, ...]:
    """A subset sum. Each (hosts, ranks) keeps the first way found to it, which is the one of the earliest hosts."""
    ways = {(fixed, sum(sizes[:fixed])): tuple(range(fixed))}
    largest = max(valid)
    for index in range(fixed, len(sizes)):
        for (hosts, ranks), way in list(ways.items()):
            if hosts < bounds[1] and ranks + sizes[index] <= largest and (hosts + 1, ranks + sizes[index]) not in ways:
                ways[hosts + 1, ranks + sizes[index]] = (*way, index)
    good = [key for key in ways if key[0] >= bounds[0] and key[1] in valid]
    return ways[max(good, key=lambda key: key[1])] if good else ()


def _first_that_fits(candidates: list[str], sizes: Sequence[int], fixed: int, rules: Rules, fits: Fits) -> set[str]:
    assert fits
    size_of = dict(zip(candidates, sizes, strict=True))
    for number in range(min(rules.max_nodes, len(candidates)), max(rules.min_nodes, fixed) - 1, -1):
        for rest in itertools.islice(itertools.combinations(candidates[fixed:], number - fixed), _MAX_SETS_TRIED):
            names = [*candidates[:fixed], *rest]
            if (not rules.world_sizes or sum(map(size_of.__getitem__, names)) in rules.world_sizes) and fits(names):
                return set(names)
    return set()


@functools.lru_cache(maxsize=8192)
def _natural(name: str) -> list[int | str]:
    """So that node2 comes before node10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]
