"""Conventional help text. typer shows Python types such as `<list[Path]>`, so parameters are formatted here."""

from collections import defaultdict
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

type Parameter = TyperArgument | TyperOption

_METAVAR_BY_TYPE = {int: "N", float: "X"}


class HelpCommand(TyperCommand):
    def __init__(self, name: str | None, *, help: str | None = None, **options: Any) -> None:
        # A paragraph after a backspace line is not wrapped, so an example can be copied as one command.
        super().__init__(name, help=help and help.replace("Example:", "\b\nExample:"), **options)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.params if isinstance(parameter, TyperArgument)]
        return ["[OPTIONS]", *map(_format_signature, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameter_sections(self.get_params(ctx), formatter)


class HelpGroup(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameter_sections(self.get_params(ctx), formatter)
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, (command.help or "").partition("\n\n")[0]) for name, command in self.commands.items()]
            )


def list_parameter_sections(parameters: list[Any]) -> dict[str, list[tuple[str, str]]]:
    """Return (signature, description) rows by section: arguments, options, and then each `rich_help_panel`."""
    sections: dict[str, list[tuple[str, str]]] = defaultdict(list, Arguments=[], Options=[])
    for parameter in parameters:
        if not parameter.hidden:
            default_title = "Arguments" if isinstance(parameter, TyperArgument) else "Options"
            row = _format_signature(parameter), _format_description(parameter)
            sections[parameter.rich_help_panel or default_title].append(row)
    return {title: rows for title, rows in sections.items() if rows}


def _write_parameter_sections(parameters: list[Any], formatter: Any) -> None:
    for title, rows in list_parameter_sections(parameters).items():
        with formatter.section(title):
            formatter.write_dl(rows)


def _format_signature(parameter: Parameter) -> str:
    """Return `INPUT...` for an argument, or `-j, --jobs N` for an option."""
    if isinstance(parameter, TyperArgument):
        name = (parameter.metavar or parameter.name.upper()).removesuffix("...")
        return (name if parameter.required else f"[{name}]") + ("" if parameter.nargs == 1 else "...")
    flags = " / ".join(
        ", ".join(sorted(names, key=len)) for names in (parameter.opts, parameter.secondary_opts) if names
    )
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or _infer_metavar(parameter)}"


def _infer_metavar(option: TyperOption) -> str:
    descriptor = option.type_descriptor
    if descriptor.choices:
        return "|".join(map(str, descriptor.choices))
    value_type = descriptor.item_type if descriptor.is_variadic else descriptor.annotation
    return "PATH" if value_type.__name__ == "Path" else _METAVAR_BY_TYPE.get(value_type, "NAME")


def _format_description(parameter: Parameter) -> str:
    description = parameter.help or ""
    if isinstance(parameter, TyperOption) and parameter.required:
        return f"{description} [required]"
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    if not parameter.show_default or default in (None, "") or isinstance(default, bool):
        return description
    return f"{description} [default: {default}]"
