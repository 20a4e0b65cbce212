"""The shape of a trace so far: which spans are runs of the agent, and what belongs to each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from streamgrade.intake.otlp.spans import Kind, Span


@dataclass(eq=False, slots=True)
class Node:
    span: Span
    # The outermost span above it that has come, or itself.
    top: Span
    # These two are its own, or else those of the nearest span above.
    case_id: str
    labels: dict[str, Any]
    run: "Node | None" = None
    # If it is a run: the spans under it, apart from those of other runs.
    members: list["Node"] = field(default_factory=list)
    # An agent that only hands cases on to other runs.
    is_container: bool = False
    # A run whose trial is still to be made.
    is_waiting: bool = False

    @property
    def is_self_contained(self) -> bool:
        """Whether the spans above it, which may be hours away, can change nothing."""
        return self.span.kind is Kind.ANSWER and bool(self.span.case_id)

    @property
    def is_settled(self) -> bool:
        """A span above it that has not come may yet make it part of another trial."""
        if self.run is None:
            return not self.top.parent
        return not self.run.is_waiting and (not self.top.parent or self.run.is_self_contained)


def grow(spans: Iterable[Span]) -> list[Node]:
    """Return a node for each span, parents first."""
    by_id = {span.id: span for span in spans}
    children = defaultdict(list)
    for span in by_id.values():
        children[span.parent].append(span)
    nodes: dict[str, Node] = {}
    # What is left after the true tops is a circle of parents, which is cut anywhere.
    for top in sorted(by_id.values(), key=lambda span: span.parent in by_id):
        stack: list[tuple[Span, Node | None]] = [(top, None)]
        while stack:
            span, parent = stack.pop()
            if span.id not in nodes:
                node = nodes[span.id] = _node(span, parent)
                stack += [(child, node) for child in children.get(span.id, ())]
    return list(nodes.values())


def _node(span: Span, parent: Node | None) -> Node:
    node = Node(span, span, span.case_id, span.labels)
    outer = None
    if parent:
        outer, node.top, node.case_id = parent.run, parent.top, span.case_id or parent.case_id
        if parent.labels and not node.is_self_contained:
            node.labels = parent.labels | span.labels
    is_new_case = outer is None or outer.case_id != node.case_id
    if span.kind is Kind.ANSWER or (span.kind is Kind.AGENT and is_new_case):
        node.run = node
        if outer and outer.span.kind is Kind.AGENT and not outer.span.trial:
            outer.is_container |= not outer.case_id or (
                span.kind is Kind.ANSWER and not is_new_case
            )
    elif outer:
        node.run = outer
        outer.members.append(node)
    return node
