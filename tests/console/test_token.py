"""Where the token comes from, and where it must not go."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncpoint.server.console.tokens import kept_token, stated_token
from tests.console.rig import ORDERS, TOKEN, Console


def test_without_a_stated_token_one_is_made_and_only_its_place_is_logged(space):
    space.map(ORDERS)
    console = Console(space, env={"SYNCPOINT_CONSOLE_TOKEN": ""})
    path = space.folder / ".syncpoint/console-token"
    token = path.read_text().strip()
    assert re.fullmatch("[0-9a-f]{48}", token)
    assert path.stat().st_mode & 0o777 == 0o600
    statuses = [console.send("GET", "/api/maps", token=each).status_code for each in (token, TOKEN, None)]
    assert statuses == [200, 401, 401]
    assert console.said("its token is in .syncpoint/console-token")
    assert token not in console.output() + console.get("/").text + console.get("/metrics").text


def test_the_console_is_off_if_no_token_can_be_kept(space):
    space.map(ORDERS)
    (space.folder / ".syncpoint/console-token").mkdir(parents=True)
    console = Console(space, env={"SYNCPOINT_CONSOLE_TOKEN": ""})
    assert console.said("The console is off")
    assert [console.get(path).status_code for path in ("/api/maps", "/healthz")] == [404, 200]


def test_a_weak_token_stops_the_server_and_is_not_echoed(space):
    space.map(ORDERS)
    env = {"SYNCPOINT_CONSOLE_TOKEN": "hunter2"}
    done = space.cli("serve", "map.yaml", "--http", "127.0.0.1:0", env=env, expect=2)
    assert "SYNCPOINT_CONSOLE_TOKEN must have 16" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_stated_token_may_end_in_a_newline_but_not_hold_a_space(monkeypatch):
    monkeypatch.setenv("SYNCPOINT_CONSOLE_TOKEN", f"{TOKEN}\n")
    assert stated_token() == TOKEN
    monkeypatch.setenv("SYNCPOINT_CONSOLE_TOKEN", f"{TOKEN} x")
    with pytest.raises(ValueError, match="no space"):
        stated_token()


def test_servers_that_start_together_or_again_agree_on_the_token(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(kept_token, [tmp_path / "token"] * 16))) == 1


@pytest.mark.parametrize(("text", "mode"), [(TOKEN, 0o644), ("short", 0o600), ("", 0o600)])
def test_a_kept_token_that_is_weak_or_was_readable_is_replaced(tmp_path, text, mode):
    path = tmp_path / "token"
    path.write_text(text)
    path.chmod(mode)
    token = kept_token(path)
    assert (len(token), path.read_text(), path.stat().st_mode & 0o777) == (48, f"{token}\n", 0o600)
