"""What every route works with."""

from dataclasses import dataclass, field
from functools import cached_property

from starlette.requests import Request

from streamgrade.intake.otlp.mapping import Mapping
from streamgrade.store.directory import Store
from streamgrade.stream.kafka.target import Target
from streamgrade.web.bodies import Bodies
from streamgrade.web.checkers import Checkers
from streamgrade.web.span_receiver import Receiver
from streamgrade.web.writer import Writer


@dataclass(frozen=True)
class Site:
    store: Store
    # The topic that `writer` publishes to; None if it appends to the store's own log.
    target: Target | None
    writer: Writer
    bodies: Bodies = field(default_factory=Bodies)
    checkers: Checkers = field(default_factory=Checkers)
    mapping: Mapping | None = None

    @cached_property
    def receiver(self) -> Receiver:
        return Receiver(self.store, self.writer, self.mapping or Mapping())


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
