"""A run's episodes, filtered and searched: as a list, and as a grid of cases by arms."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlencode

from gridwright.analysis.pages import render_page
from gridwright.analysis.selection import STATES, TAG, Filters, is_scored, select, state_of
from gridwright.analysis.text import status_text
from gridwright.analysis.viewer.runs import Listing, Run
from gridwright.store.store import PENDING, EpisodeSummary, Store
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.tables import grouped

PAGE_SIZE = 100
_MOST_CHOICES = 300  # a tag with more values, such as a seed, gets a box only once the address names it
_TITLES = {
    "cause": "primary cause",
    "mode": "failure mode",
    "role": "role blamed",
    "data": "corpus",
    "row": "table row",
}


class GridCell(NamedTuple):
    """One arm's episodes of one case."""

    episodes: Sequence[EpisodeSummary]
    successes: int
    scored: int


class CaseRow(NamedTuple):
    first: EpisodeSummary
    tallies: Mapping[str, GridCell]  # by arm
    pair: tuple[EpisodeSummary, EpisodeSummary] | None  # the best arm's success and the worst arm's failure


def list_page(run: Run, store: Store, query: Filters) -> str:
    listing = run.listing(store)
    choices = {"status": _statuses(listing), **listing.blame_choices, **listing.arm_choices, **listing.case_choices}
    chosen = _chosen(query, [*choices, "q", "row"])
    found = select(listing.episodes, listing.arms, chosen)
    if "row" in chosen:
        tables, _ = run.tables(listing)
        row = tables.rows.get(chosen["row"]) if tables else None
        found = [each for each in found if row and each.id in row.ids]
        choices["row"] = {chosen["row"]: row.title if row else "not in the tables yet"}
    said = store.find(chosen.get("q", ""))
    if words := chosen.get("q", "").lower().split():
        found = _matching(found, words, said, listing.labels)
    paging = _paging(query, len(found))
    shown = found[paging["rows"]]
    return render_page(
        "list.html",
        **_common(run, "episodes", listing, choices, chosen),
        **paging,
        flagged=sum(FLAGGED in each.tags and is_scored(each) for each in found),
        causes=Counter(it.primary_cause for it in found if it.primary_cause and FLAGGED not in it.tags).most_common(),
        found=len(found),
        episodes=shown,
        matches={each.id: store.first_match(each.id, chosen["q"]) for each in shown if each.id in said},
        is_running=store.state().running,
    )


def cases_page(run: Run, store: Store, query: Filters) -> str:
    """Cases come in order of how much their arms differ."""
    listing = run.listing(store)
    choices = {"show": {"differ": "where arms differ"}, **listing.arm_choices, **listing.case_choices}
    chosen = _chosen(query, list(choices))
    found = select(listing.episodes, listing.arms, chosen)
    corpora = {key: arm.data for key, arm in listing.arms.items()}
    cases = grouped(found, lambda episode: (corpora[episode.arm_key], episode.case)).values()
    spreads = sorted(((_spread(its), its) for its in cases), key=lambda pair: -pair[0])
    n_differing = sum(spread > 0 for spread, _ in spreads)
    kept = spreads[:n_differing] if "show" in chosen else spreads
    paging, keys = _paging(query, len(kept)), {each.arm_key for each in found}
    return render_page(
        "cases.html",
        **_common(run, "cases", listing, choices, chosen),
        **paging,
        n_cases=len(spreads),
        n_differing=n_differing,
        keys=[key for key in listing.arms if key in keys],
        cases=[_case_row(its) for _, its in kept[paging["rows"]]],
    )


def _chosen(query: Filters, names: Sequence[str]) -> dict[str, str]:
    known = {*names, "case", "status", "flagged", "replaced"}
    return {name: value for name, value in query.items() if value.strip() and (name in known or name.startswith(TAG))}


def _common(
    run: Run, page: str, listing: Listing, choices: Mapping[str, Mapping[str, str]], chosen: Filters
) -> dict[str, Any]:
    boxes = {name: dict(its) for name, its in choices.items() if 0 < len(its) <= _MOST_CHOICES}
    if listing.n_replaced:
        boxes["replaced"] = {"yes": "shown too", "only": "only these"}
    # Whatever the address holds has a box that shows it.
    for name, value in chosen.items():
        if name != "q":
            labels = [listing.labels.get(key, key) for key in value.split(",")] if name == "arm" else [value]
            boxes.setdefault(name, {}).setdefault(value, " and ".join(labels))

    def link(**changes: object) -> str:
        return f"{run.root}/{page}?{urlencode({**chosen, **changes})}"

    return {
        "run": run.folder.name,
        "root": run.root,
        "listing": listing,
        "states": listing.all_states,
        "boxes": [(name, _TITLES.get(name, name.removeprefix(TAG)), its) for name, its in boxes.items()],
        "chosen": chosen,
        "link": link,
        "state_of": state_of,
    }


def _statuses(listing: Listing) -> dict[str, str]:
    groups = {name: name for name in (*STATES, "scored")} | {"unscored": "started, with no score"}
    endings = {(each.status, each.n_steps) for each in listing.episodes if each.status != PENDING}
    words = grouped(sorted((status, status_text(status, steps)) for status, steps in endings), lambda pair: pair[0])
    return groups | {status: " or ".join(dict.fromkeys(text for _, text in its)) for status, its in words.items()}


def _matching(
    episodes: Sequence[EpisodeSummary], words: Sequence[str], said: set[str], labels: Mapping[str, str]
) -> list[EpisodeSummary]:
    """Those in which the words were said, and those whose id, case, arm, status or findings hold them."""

    @cache
    def missing_from(*fields: str) -> list[str]:
        text = " ".join(fields).lower()
        return [word for word in words if word not in text]

    def is_named(each: EpisodeSummary) -> bool:
        missing = missing_from(labels[each.arm_key], each.status, each.primary_cause or "", *each.modes)
        for word in missing:  # quicker than `all`
            if word not in each.case.lower() and not (len(word) > 5 and each.id.startswith(word)):
                return False
        return True

    return [each for each in episodes if each.id in said or is_named(each)]


def _paging(query: Filters, count: int) -> dict[str, Any]:
    pages, asked = max(-(-count // PAGE_SIZE), 1), query.get("page", "")
    page = min(max(int(asked[:9]), 1), pages) if asked.isdecimal() else 1
    return {"page": page, "pages": pages, "rows": slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)}


def _spread(episodes: Sequence[EpisodeSummary]) -> float:
    """The best arm's success rate on a case, less the worst arm's. A flagged case shows no difference."""
    verdicts: dict[str, list[bool]] = {}
    for each in episodes:
        if is_scored(each) and FLAGGED not in each.tags:
            verdicts.setdefault(each.arm_key, []).append(each.status == "SUCCESS")
    rates = [sum(its) / len(its) for its in verdicts.values()]
    return max(rates) - min(rates) if rates else 0.0


def _case_row(episodes: Sequence[EpisodeSummary]) -> CaseRow:
    tallies = {
        key: GridCell(its, sum(each.status == "SUCCESS" for each in its), sum(map(is_scored, its)))
        for key, its in grouped(episodes, lambda episode: episode.arm_key).items()
    }
    pair = None
    if _spread(episodes):
        worst, *_, best = sorted((it for it in tallies.values() if it.scored), key=lambda it: it.successes / it.scored)
        pair = (
            next(each for each in best.episodes if state_of(each) == "succeeded"),
            next(each for each in worst.episodes if state_of(each) == "failed"),
        )
    return CaseRow(episodes[0], tallies, pair)
