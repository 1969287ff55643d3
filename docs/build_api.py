"""Write docs/api.md from the docstrings: python docs/build_api.py"""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import causalfair

PAGE = Path(__file__).with_name("api.md")
OPENING = """# API reference

Generated from the docstrings by `python docs/build_api.py`. Every name is in `causalfair`. `**reading` stands for
`counts`, `weights`, `cluster`, `categorical`, `ordered`, `missing` and `sample`: see [Concepts](concepts.md)."""
AREAS = {
    "Audits": ("auditing", "datasets", "files"),
    "Results and errors": ("results", "inference", "errors"),
    "Graphs": ("graph", "checks"),
    "Observational criteria": ("criteria",),
    "Matching": ("matching",),
    "Path effects": ("effects",),
    "Selection and counterfactuals": ("selection", "counterfactual"),
    "Subjective fairness": ("subjective",),
    "Decisions": ("decisions",),
}


def call(name: str, thing: Any) -> str:
    if not callable(thing) or (
        inspect.isclass(thing) and issubclass(thing, causalfair.Result | causalfair.Audit | Exception | str)
    ):
        return f"`{name}`"
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()]
    return f"`{name}{inspect.Signature([each for each in parameters if each.name != 'self'])}`"


def prose(thing: Any) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in (thing.__doc__ or "").split("\n\n") if paragraph.strip()]


def members(kind: type, listed: set[type]) -> Iterator[str]:
    """The documented methods and properties, apart from those of a class that has its own entry."""
    for owner in kind.__mro__:
        if owner.__module__.startswith("causalfair") and (owner is kind or owner not in listed):
            for name in vars(owner):
                member = getattr(owner, name)
                is_member = inspect.isroutine(member) or isinstance(member, property)
                if not name.startswith("_") and is_member and member.__doc__ and getattr(kind, name) == member:
                    yield f"- {call('.' + name, member)}: {' '.join(prose(member))}"


def page() -> str:
    public = {name: getattr(causalfair, name) for name in sorted(causalfair.__all__, key=str.lower)}
    listed = {thing for thing in public.values() if inspect.isclass(thing)} | {
        import_module("causalfair.analyses.decisions.principles").Ranking
    }
    parts = [OPENING]
    for title, packages in AREAS.items():
        parts.append(f"## {title}")
        for name, thing in public.items():
            if thing.__module__.split(".")[1] not in packages:
                continue
            kind = thing if inspect.isclass(thing) else thing.__annotations__.get("return")
            is_described = inspect.isclass(kind) and (kind is thing or kind not in listed)
            parts.append(f"### {name}\n{call(name, thing)}\n\n{' '.join(prose(thing))}")
            parts += filter(None, ["\n".join(members(kind, listed)) if is_described else ""])
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
