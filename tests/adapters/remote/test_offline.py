"""The commands that need no server."""

import pytest

from tests.batches.files import write_map


@pytest.fixture(params=["sftp://me@127.0.0.1:1/files", "s3://bucket/files"], ids=["sftp", "s3"])
def project(request, space):
    login = {"endpoint": "http://127.0.0.1:1", "access_key_id": "key", "secret_access_key": "a-secret"}
    space.project({"partner": {"url": request.param, **(login if request.param.startswith("s3") else {})}})
    write_map(space, "partner:inbox/*.csv", "partner:out/x.jsonl", whole={"delivery": "exactly_once"})
    return space


def test_explain_says_what_exactly_once_rests_on(project):
    told = " ".join(project.cli("explain", "map.yaml").stdout.split())
    assert "markers are kept in the state" in told
    assert "at any moment" not in told
    is_s3 = "s3://" in (project.folder / "syncpoint.yaml").read_text()
    assert f"rows -> out: {'at_least_once S3 has no rename' if is_s3 else 'exactly_once'}" in told
    assert any(link.markers for link in project.load().plan.links)


def test_a_test_and_a_crash_test_use_scratch_files(project):
    project.write(
        "map.test.yaml",
        """
        tests:
          rows are passed on:
            given: {rows: [{n: 1}, {n: 2}]}
            expect: {outputs: {out: [{n: 1}, {n: 2}]}}
        """,
    )
    assert "1 passed" in project.cli("test").stdout
    assert "Every promise held" in project.cli("crash-test", "map.yaml").stdout


@pytest.mark.parametrize("name", ["../up.csv", "/etc/up.csv"])
def test_a_name_cannot_lead_out_of_the_urls_folder(project, name):
    write_map(project, f"partner:{name}")
    assert "leads out of the folder" in project.problems((project.folder / "map.yaml").read_text())[0]


def test_a_test_needs_no_secrets(space):
    space.project(
        {"partner": {"url": "s3://bucket", "access_key_id": "key", "secret_access_key": "${UNSET}"}}
    )
    write_map(space, "partner:in.csv", "partner:x.jsonl")
    case = "{given: {rows: [{n: 1}]}, expect: {outputs: {out: [{n: 1}]}}}"
    space.write("map.test.yaml", f"tests: {{passes: {case}}}")
    assert "1 passed" in space.cli("test").stdout


def test_a_bucket_needs_no_key_to_pass_check(space):
    space.project({"partner": "s3://bucket"})
    write_map(space, "partner:inbox/*.csv")
    assert space.load().plan.inputs["rows"].claims
