"""The console: a page on the HTTP port of `serve`, for watching and steering its maps."""

import logging

from syncpoint.adapter import Unavailable
from syncpoint.server.console import tokens
from syncpoint.server.console.guard import Guard
from syncpoint.server.console.site import Site
from syncpoint.server.web import Web
from syncpoint.settings.project import shown_path

log = logging.getLogger("syncpoint")


def mount(web: Web) -> None:
    """Raises ValueError for a stated token that will not do."""
    token, where = tokens.stated_token(), tokens.VARIABLE
    if token is None:
        path = web.supervisor.plans()[0].source.project.state / tokens.FILE
        try:
            token, where = tokens.kept_token(path), shown_path(path)
        except Unavailable as error:
            log.warning("The console is off, since it has no token: %s Set %s.", error, tokens.VARIABLE)
            return
    web.fallback = Site(web.supervisor, Guard(token))
    log.info("The console is at %s and its token is in %s", web.url, where)
