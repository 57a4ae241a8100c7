import json

from tools.count_results import count_run


def count(tmp_path, status, report):
    (tmp_path / "test.xml").write_text(report)
    outputs = [{"name": "test.xml", "uri": (tmp_path / "test.xml").as_uri()}]
    events = [{"progress": {}}, {"testResult": {"status": status, "testActionOutput": outputs}}]
    (tmp_path / "events").write_text("\n".join(map(json.dumps, events)))
    return count_run(tmp_path / "events")


def test_counts_cases_and_leaves_out_skipped_ones(tmp_path):
    report = """<testsuite>
        <testcase/> <testcase><failure/></testcase> <testcase><error/></testcase>
        <testcase><skipped/></testcase> <testcase status="notrun"/>
    </testsuite>"""
    assert count(tmp_path, "FAILED", report) == (1, 2)


def test_a_crash_after_the_last_case_is_a_failure(tmp_path):
    assert count(tmp_path, "FAILED", "<testsuite><testcase/></testsuite>") == (1, 1)


def test_a_timeout_with_half_a_report_is_a_failure(tmp_path):
    assert count(tmp_path, "TIMEOUT", "<testsuite><testc") == (0, 1)
