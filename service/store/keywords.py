"""The text by which a study is found. It is folded here, since SQLite folds the case of ASCII alone."""

import unicodedata

from service.store.tables import Study


def folded(text: str) -> str:
    """Without case or accents."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def keywords(*names: str) -> str:
    return folded(" ".join(names))


def keywords_of(study: Study) -> str:
    kinds = [(study.spec.get(key) or {}).get("name") for key in ("dataset", "model")]
    return keywords(*filter(None, (study.name, study.dataset, study.model, *kinds)))
