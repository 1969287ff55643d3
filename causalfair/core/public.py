"""What every public function and class gets: a complete docstring, and the near miss for a misspelt keyword."""

import functools
import inspect
import re
import textwrap
from annotationlib import Format, ForwardRef, call_evaluate_function, type_repr
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAliasType, Union, cast, get_args, get_origin, get_type_hints

from causalfair.core.errors import check_keywords
from causalfair.core.keywords import KEYWORDS

_WIDTH = 100
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.M)
_ENTRY = re.compile(r"^(\w+).*\n((?:[ ]+.*(?:\n|\Z))+)", re.M)


@dataclass(frozen=True)
class Docstring:
    """A numpydoc docstring: the opening prose, and the text of each section by its title."""

    prose: str
    sections: dict[str, str]

    @classmethod
    def of(cls, thing: object) -> Docstring:
        prose, *rest = _SECTION.split(inspect.cleandoc(thing.__doc__ or ""))
        return cls(prose.strip(), {title: text.strip() for title, text in zip(rest[::2], rest[1::2], strict=True)})

    def entries(self, title: str) -> dict[str, str]:
        """The description of each name in a section such as Parameters."""
        return {name: " ".join(text.split()) for name, text in _ENTRY.findall(self.sections.get(title, ""))}

    def __str__(self) -> str:
        sections = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in self.sections.items()]
        return "\n\n".join([self.prose, *sections]) + "\n"


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's parameters, with the keywords of `**options: Unpack[...]` spelt out."""
    found = {}
    for name, parameter in inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD and get_origin(parameter.annotation) is not None:
            options = get_args(parameter.annotation)[0]
            for key, kind in get_type_hints(options).items():
                default = parameter.empty if key in options.__required_keys__ else None
                found[key] = inspect.Parameter(key, parameter.KEYWORD_ONLY, default=default, annotation=kind)
        elif name not in ("self", "cls"):
            found[name] = parameter
    return found


def public[Public: Callable[..., Any]](thing: Public) -> Public:
    """Complete the Parameters section of a function, a method or a class, and check the keywords of each call.

    The author describes only the parameters that are the function's own, or that mean something particular in it.
    The others are joined in from `KEYWORDS`, and each gets its type and default from the signature.
    """
    if inspect.isclass(thing):
        thing.__doc__ = _completed(thing, thing.__init__)
        thing.__init__ = _checking_keywords(thing.__init__)  # type: ignore[method-assign]
        return thing
    checked = _checking_keywords(thing)
    checked.__doc__ = _completed(thing, thing)
    return cast(Public, checked)


def _checking_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    known = parameters(function)
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in known.values()):
        return function

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if not keywords.keys() <= known.keys():
            check_keywords(keywords, known)
        return function(*arguments, **keywords)

    return checked


def _completed(thing: object, function: Callable[..., Any]) -> str:
    docstring, entries = Docstring.of(thing), []
    own = docstring.entries("Parameters")
    for name, parameter in parameters(function).items():
        description = own.get(name) or (KEYWORDS[name].description if name in KEYWORDS else "")
        wrapped = textwrap.fill(description, _WIDTH, initial_indent="    ", subsequent_indent="    ")
        entries.append(f"{name} : {_type_and_default(parameter)}\n{wrapped}".rstrip())
    others = {title: text for title, text in docstring.sections.items() if title != "Parameters"}
    return str(Docstring(docstring.prose, {"Parameters": "\n".join(entries)} | others if entries else others))


def _type_and_default(parameter: inspect.Parameter) -> str:
    kind = type_text(parameter.annotation)
    if parameter.default is parameter.empty:
        return kind
    is_blank = parameter.default is None or parameter.default == ()
    return f"{kind}, optional" if is_blank else f"{kind}, default {parameter.default!r}"


def type_text(annotation: Any) -> str:
    """A type without its modules, and without the None that only stands for not given."""
    text = re.sub(r"(?<![\w'.])(?:[a-z_]\w*\.)+(?=\w)", "", _without_aliases(annotation))
    return text.replace(" | None", "").replace("Hashable", "label")


def _without_aliases(annotation: Any) -> str:
    """An alias is spelt out, since its name does not tell a user what to pass."""
    if isinstance(annotation, TypeAliasType):
        return _without_aliases(call_evaluate_function(annotation.evaluate_value, Format.FORWARDREF))
    if isinstance(annotation, ForwardRef):
        return annotation.__forward_arg__
    if isinstance(annotation, list):
        return f"[{', '.join(map(_without_aliases, annotation))}]"
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Union:
        return " | ".join(map(_without_aliases, arguments))
    if origin in (None, Literal) or not arguments:
        return annotation if isinstance(annotation, str) else type_repr(annotation).replace("NoneType", "None")
    return type_repr(origin) + _without_aliases(list(arguments))
