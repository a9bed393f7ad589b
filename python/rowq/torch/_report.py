"""What became of each quantized op in a graph."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator
from typing import NamedTuple

_logger = logging.getLogger("rowq.torch")


class Finding(NamedTuple):
    """One op of a graph."""

    #: Its name in the graph.
    node: str
    #: The module or the line that it came from.
    source: str
    #: "fused" with its neighbours, "compiled" as it is, or "left" to PyTorch.
    status: str
    #: What it became, and why no more of it fused.
    detail: str

    def __str__(self) -> str:
        source = f" ({self.source})" if self.source else ""
        return f"{self.status:8} {self.node}{source}: {self.detail}"


class Report(list[Finding]):
    """The findings of every graph that was compiled, in order."""

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "no graph with a quantized op was compiled"


_open_reports = contextvars.ContextVar[tuple[Report, ...]]("reports", default=())


@contextlib.contextmanager
def explain() -> Iterator[Report]:
    """A context manager that gives a `Report` of what the backend and `lower` do inside it.

    `torch.compile` compiles a model at its first call, so make that call inside.
    """
    report = Report()
    token = _open_reports.set((*_open_reports.get(), report))
    try:
        yield report
    finally:
        _open_reports.reset(token)


def record(finding: Finding) -> None:
    _logger.info("%s", finding)
    for report in _open_reports.get():
        report.append(finding)
