"""Sizes, shapes and tables of them, as text."""

from collections.abc import Sequence


def show_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.{unit != 'B':d}f} {unit}"


def show_shape(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape)) or "scalar"


def show_errors(largest: float | None, relative: float | None) -> tuple[str, str]:
    return ("", "") if largest is None else (f"{largest:.3g}", f"{relative:.2%}")


def show_table(*rows: Sequence[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    )
