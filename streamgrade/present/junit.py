"""Results as JUnit XML, which CI systems show as tests."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from streamgrade.present.text import harmless

# Lacking evidence is an error, since CI systems count a skipped test as fine.
_ELEMENTS = {"fail": "failure", "no-evidence": "error", "not-applicable": "skipped"}


class TestCase(NamedTuple):
    name: str
    status: str
    message: str
    lines: Sequence[str] = ()


def as_junit(suite_name: str, cases: Sequence[TestCase]) -> bytes:
    statuses = [case.status for case in cases]
    counts = {
        "tests": str(len(cases)),
        "failures": str(statuses.count("fail")),
        "errors": str(statuses.count("no-evidence")),
        "skipped": str(statuses.count("not-applicable")),
    }
    root, name = ElementTree.Element("testsuites"), _legal(suite_name)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name)
    for case in cases:
        test = ElementTree.SubElement(suite, "testcase", name=_legal(case.name), classname=name)
        if tag := _ELEMENTS.get(case.status):
            outcome = ElementTree.SubElement(test, tag, message=_legal(case.message))
            outcome.text = "\n".join(map(_legal, case.lines))
        else:
            ElementTree.SubElement(test, "system-out").text = _legal(case.message)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _legal(text: str) -> str:
    """XML can't hold control characters or these two, even escaped."""
    return harmless(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
