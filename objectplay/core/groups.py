"""Connected components."""

from collections.abc import Hashable, Iterable


def connected(links: Iterable[tuple[str, Hashable]]) -> dict[str, set[str]]:
    """For each name, all the names that share a link with it, however indirectly."""
    groups: dict[str, set[str]] = {}
    first: dict[Hashable, str] = {}
    for name, link in links:
        small, large = sorted(
            (groups.setdefault(name, {name}), groups[first.setdefault(link, name)]), key=len
        )
        if small is not large:
            large |= small
            groups.update(dict.fromkeys(small, large))
    return groups
