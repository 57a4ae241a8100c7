"""Prints how many test cases passed and failed in a Bazel run, as "PASSED FAILED".

usage: count_results.py BUILD_EVENT_JSON_FILE

The build events name this run's results; bazel-testlogs also holds those of earlier runs.
"""

import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count_cases(report: Path) -> tuple[int, int]:
    """Counts a JUnit report's cases. A skipped one has neither passed nor failed."""
    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return 0, 0
    passed = failed = 0
    for case in cases:
        marks = {child.tag for child in case}
        if marks & {"failure", "error"}:
            failed += 1
        elif "skipped" not in marks and case.get("status") != "notrun":
            passed += 1
    return passed, failed


def count_run(events: Path) -> tuple[int, int]:
    passed = failed = 0
    for line in events.read_text().splitlines():
        result = json.loads(line).get("testResult")
        if result is None:
            continue
        test_passed = test_failed = 0
        for output in result.get("testActionOutput", []):
            if output["name"] == "test.xml":
                test_passed, test_failed = count_cases(Path(unquote(urlparse(output["uri"]).path)))
        passed += test_passed
        # A test that crashes or times out may leave no failed case in its report.
        failed += max(test_failed, int(result.get("status") != "PASSED"))
    return passed, failed


if __name__ == "__main__":
    print(*count_run(Path(sys.argv[1])))
