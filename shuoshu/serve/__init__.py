"""One local server: the writing desk, and an API like OpenAI's."""

import ipaddress
import mimetypes
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from shuoshu.errors import SettingsError
from shuoshu.events import Report
from shuoshu.serve import completions, desk, drafts, refusals, training
from shuoshu.serve.guard import Guard
from shuoshu.serve.scribe import Scribe
from shuoshu.serve.shelf import Shelf
from shuoshu.settings import Serving

PAGE = Path(__file__).parent / "page"


def make_app(shelf: Shelf, token: str | None) -> FastAPI:
    scribe, trainer = Scribe(shelf), training.Trainer()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        trainer.stop(wait=True)

    app = FastAPI(openapi_url=None, lifespan=lifespan)  # Its docs page would load from the web.
    app.add_middleware(Guard, token=token)
    refusals.handle(app)
    app.include_router(completions.routes(shelf, scribe), prefix="/v1")
    for router in (desk.routes(shelf, scribe), drafts.routes(), training.routes(trainer)):
        app.include_router(router, prefix="/api")
    # Windows takes these from its registry, where other programs leave wrong ones.
    for suffix, kind in {".js": "text/javascript", ".css": "text/css"}.items():
        mimetypes.add_type(kind, suffix)
    app.router.default = StaticFiles(directory=PAGE, html=True)
    return app


def run_server(
    model_path: str | None, settings: Serving, announce: Callable[[str], None], report: Report
) -> None:
    """Serve until interrupted. `announce` gets the page's address once the model is ready."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except (OSError, UnicodeError) as cause:
        raise SettingsError(
            f"Cannot listen on {settings.host}, port {settings.port} ({cause}). Name another"
            " --port or --host."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(host)
        token = settings.token or (None if address.is_loopback else secrets.token_urlsafe(18))
        app = make_app(Shelf(model_path, settings, report), token)
        name = f"[{host}]" if address.version == 6 else host
        name = socket.gethostname() if address.is_unspecified else name
        # What follows # is never sent, so the token stays out of logs and referrers.
        announce(f"http://{name}:{port}/" + (f"#token={token}" if token else ""))
        config = uvicorn.Config(
            app, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=2
        )
        uvicorn.Server(config).run([listener])
