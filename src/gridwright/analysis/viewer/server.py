"""Serves the viewer on loopback, with Starlette and uvicorn."""

import re
import socket
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Self
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from gridwright.analysis.pages import WEB, render_page
from gridwright.analysis.viewer.episode_list import cases_page, list_page
from gridwright.analysis.viewer.episode_page import episode_page
from gridwright.analysis.viewer.report_page import report_page, runs_page
from gridwright.analysis.viewer.runs import Run, find_runs
from gridwright.errors import InputError
from gridwright.store.store import FILE_NAME, Store

_ADDRESS = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]*)?", re.IGNORECASE)  # any port, as a tunnel may change it
_HEADERS = {
    # Charts set styles inline. No script runs but the viewer's own files, and nothing is fetched from elsewhere.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Viewer:
    """Serves in the background from the moment it is made, until `close` or the end of a `with` block."""

    def __init__(self, folder: Path, port: int, *, is_workspace: bool = False) -> None:
        try:
            self.socket = socket.create_server((_ADDRESS, port))
        except (OSError, OverflowError) as error:
            raise InputError(f"port {port}: cannot be listened on ({error}). Choose another, or 0 for any.") from error
        self.server_port: int = self.socket.getsockname()[1]
        self.url = f"http://{_ADDRESS}:{self.server_port}/"
        self._site = _Site(folder, is_workspace)
        config = uvicorn.Config(
            self._site.application, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
        )
        self._server = uvicorn.Server(config)
        self._thread = Thread(target=self._server.run, args=([self.socket],), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()
        self.socket.close()
        for run in self._site.runs.values():
            run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Site:
    """The pages. One run is served at the root, and a workspace's runs under /runs/NAME."""

    def __init__(self, folder: Path, is_workspace: bool) -> None:
        self._folder = folder
        self.runs = {} if is_workspace else {"": Run(folder, "")}
        self._read_ahead(is_workspace)
        routes: list[BaseRoute] = [
            Route("/", self._page(report_page)),
            Route("/episodes", self._page(list_page)),
            Route("/cases", self._page(cases_page)),
            Route("/episode/{first}", self._page(episode_page)),
            Route("/compare/{first}/{second}", self._page(episode_page)),
        ]
        if is_workspace:
            routes = [Route("/", self._workspace), Mount("/runs/{run}", routes=routes)]
        self.application = Starlette(
            routes=[Route("/static/{name}", _static), *routes],
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=_guard)],
            exception_handlers={404: _missing, InputError: _missing, sqlite3.Error: _unreadable},
        )

    def _read_ahead(self, is_workspace: bool) -> None:
        """Reads the list of episodes of the run that was written last, so that its first page need not wait."""
        with suppress(InputError, OSError, sqlite3.Error):  # its page will say what is wrong
            folders = find_runs(self._folder) if is_workspace else {"": self._folder}
            if folders:
                name = max(folders, key=lambda name: (folders[name] / FILE_NAME).stat().st_mtime)
                with Store(folders[name]) as store:
                    self._named(name).listing(store)

    def _workspace(self, _: Request) -> Response:
        return HTMLResponse(runs_page(self._folder, find_runs(self._folder)))

    def _named(self, name: str) -> Run:
        """A name in an address is looked up among the runs that were found, and never used as a path."""
        if name not in self.runs:
            if not (folder := find_runs(self._folder).get(name)):
                raise InputError("There is no such run.")
            self.runs.setdefault(name, Run(folder, f"/runs/{quote(name, safe='')}"))
        return self.runs[name]

    def _page(self, draw: Callable[[Run, Store, Mapping[str, str]], str]) -> Callable[[Request], Response]:
        """`draw` is given the episodes' ids if the path has any, and otherwise the query."""

        def answer(request: Request) -> Response:
            ids = dict(request.path_params)
            run = self._named(ids.pop("run", ""))
            with Store(run.folder) as store:
                return HTMLResponse(draw(run, store, ids or request.query_params))

        return answer


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    # Another site can point its own name at 127.0.0.1 and would then read the run as its own page.
    if _OWN_HOST.fullmatch(request.headers.get("host", "")):
        response = await answer(request)
    else:
        response = PlainTextResponse("The viewer answers only to 127.0.0.1 and localhost.", 403)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _static(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in (path.name for path in WEB.iterdir() if path.suffix in (".css", ".js")):
        raise HTTPException(404)
    return FileResponse(WEB / name)


def _missing(_: Request, error: Exception) -> Response:
    problem = str(error) if isinstance(error, InputError) else "There is no such page."
    return HTMLResponse(render_page("missing.html", run="", problem=problem), 404)


def _unreadable(_: Request, error: Exception) -> Response:
    return HTMLResponse(render_page("missing.html", run="", problem=f"The run cannot be read ({error})."), 500)
