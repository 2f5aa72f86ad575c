"""Verdicts as JUnit XML, which CI servers show."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from syncpoint.testing.testing import Verdict

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"failed": "failure", "invalid": "error"}


def junit_xml(verdicts: Sequence[Verdict]) -> bytes:
    root = Element("testsuites", _totals(verdicts), name="syncpoint")
    for file, of_file in groupby(verdicts, lambda verdict: verdict.file):
        members, file = list(of_file), _safe(file)
        suite = SubElement(root, "testsuite", _totals(members), name=file)
        for verdict in members:
            name, seconds = _safe(verdict.name), f"{verdict.seconds:.3f}"
            case = SubElement(suite, "testcase", name=name, classname=file, file=file, time=seconds)
            if verdict.problems:
                summary = _safe(verdict.problems[0].message.partition("\n")[0].removesuffix(":"))
                fault = SubElement(case, _TAGS[verdict.status], message=summary)
                fault.text = _safe("\n".join(map(str, verdict.problems)))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _totals(verdicts: Sequence[Verdict]) -> dict[str, str]:
    return {
        "tests": str(len(verdicts)),
        "failures": str(sum(verdict.status == "failed" for verdict in verdicts)),
        "errors": str(sum(verdict.status == "invalid" for verdict in verdicts)),
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }


def _safe(text: str) -> str:
    return _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], text)
