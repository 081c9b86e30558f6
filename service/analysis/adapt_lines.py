"""The Python that puts an arm's activations in a user's own model."""

from collections.abc import Mapping
from typing import Any

from actune.placement import select
from search_spaces.design import Design
from search_spaces.evidence import Evidence


def _brief(design: Design, choice: Mapping[str, Any]) -> Any:
    defaults = design.defaults.get(choice["name"], {})
    settings = {key: value for key, value in choice.items() if key == "name" or value != defaults.get(key)}
    return choice["name"] if len(settings) == 1 else settings


def _line(**keywords: Any) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
    return f"model = actune.adapt(model, example, {arguments})"


def adapt_lines(design: Design, evidence: Evidence, instead: Mapping[int, str] | None = None) -> str | None:
    """With `instead`, those sites get those activations."""
    if evidence.entrant.params is None:
        return None
    changes = design.configure(evidence.entrant.arm, evidence.entrant.params)[0]["changes"]
    result = next((run.result for run in evidence.completed.values()), {})
    keywords = result.get("adapt_keywords", {})
    # A call that preserves, initialises or resizes would build on the call before it, as the study did not.
    in_one_call = len(changes) > 1 and (keywords or result.get("resized"))
    if not (instead or in_one_call):
        lines = [
            _line(activation=_brief(design, c["activation"]), placement=c["placement"], **keywords) for c in changes
        ]
        return "\n".join(lines) or None
    by_site = {
        n: _brief(design, c["activation"]) for c in changes for n in select(c["placement"], result["site_count"])
    }
    by_site = dict(sorted({**by_site, **(instead or {})}.items()))
    first, *others = by_site.values()
    if len(changes) == 1 and all(other == first for other in others):
        return _line(activation=first, placement=changes[0]["placement"], **keywords)
    return _line(activation=by_site, **keywords)
