from syncpoint.server.console.showing import LONGEST_TEXT, shown
from syncpoint.settings.project import Project


def test_a_map_keeps_a_name_that_is_also_a_password(space):
    space.project({"rabbit": "amqp://app:payments@127.0.0.1:1"})
    project = Project.find(space.folder)
    project.check_resources()
    assert shown({"name": "payments", "reason": "payments"}, project) == {"name": "payments", "reason": "***"}


def test_a_secret_is_struck_at_any_depth_and_where_a_text_is_cut(space):
    space.project({"rabbit": "amqp://app:correct-horse@127.0.0.1:1"})
    project = Project.find(space.folder)
    project.check_resources()
    start = "x" * (LONGEST_TEXT - 8)
    value = {"a": [("name", "is correct-horse")], "b": start + "correct-horse", "c": 5}
    assert shown(value, project) == {"a": [["name", "is ***"]], "b": start + "***", "c": 5}
