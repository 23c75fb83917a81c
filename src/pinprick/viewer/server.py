"""The page's server. It listens on loopback, and answers only its own page."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, Any, TypeVar

import uvicorn
from fastapi import FastAPI, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import FiniteFloat

from pinprick.core.arrays import Array
from pinprick.core.drawing import png_bytes
from pinprick.core.errors import PinprickError
from pinprick.io.chips import CHIP_SIDE, cut_chip
from pinprick.viewer.exporting import export_dataset
from pinprick.viewer.pictures import Pictures
from pinprick.viewer.review import Correction, Review

T = TypeVar("T")
Index = Annotated[int, InPath(ge=0)]

HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # the next result viewed has the same addresses
}


def is_own(request: Request) -> bool:
    """Another host name means DNS rebinding; another origin, a different site's script."""
    host = request.headers.get("host", "")
    return (
        host.partition(":")[0] in HOSTS
        and request.headers.get("origin", f"http://{host}") == f"http://{host}"
        and request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    )


def create_app(folder: Path) -> FastAPI:
    review = Review(folder)
    pictures = Pictures(review.run)
    reader = ThreadPoolExecutor(1)  # GDAL's files belong to the thread that opened them

    async def read(work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(reader.submit(work))

    async def png(draw: Callable[[], Array]) -> Response:
        return Response(await asyncio.to_thread(png_bytes, await read(draw)), media_type="image/png")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await read(pictures.close)

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await respond(request) if is_own(request) else Response("not from this page", 403)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(LookupError)
    @app.exception_handler(OSError)
    @app.exception_handler(PinprickError)
    async def explain(_: Request, error: Exception) -> Response:
        missing = isinstance(error, LookupError)
        return JSONResponse({"detail": "not in this result" if missing else str(error)}, 404 if missing else 400)

    @app.get("/api/result")
    async def result() -> Response:
        run = review.run.model_dump(include={"command", "job", "model", "threshold", "classes"})
        targets = {name: column.tolist() for name, column in review.columns.items()}
        return JSONResponse(
            run
            | {
                "sources": [source.name for source in review.run.sources],
                "targets": targets,
                "reviewed": sorted(review.reviewed),
            }
        )

    @app.get("/api/sources/{source}")
    async def facts(source: Index) -> dict[str, float]:
        return await read(lambda: pictures.facts(source))

    @app.get("/api/tiles/{source}/{frame}/{level}/{column}/{row}")
    async def tile(
        source: Index,
        frame: Index,
        level: Annotated[int, InPath(ge=0, le=20)],
        column: Index,
        row: Index,
        low: FiniteFloat,
        high: FiniteFloat,
    ) -> Response:
        return await png(
            lambda: pictures.tile(source, frame, level, column, row, (low, high if high != low else low + 1))
        )

    @app.get("/api/chips/{target}")
    async def chip(target: Index) -> Response:
        source, frame, box = (review.columns[name][target].tolist() for name in ("source", "frame", "box"))
        return await png(lambda: cut_chip(pictures.scene(source, frame), box, 3 * CHIP_SIDE))

    @app.post("/api/corrections")
    async def correct(correction: Correction) -> dict[str, int]:
        review.correct(correction)
        return {"targets": len(review.columns["score"])}

    @app.post("/api/export")
    async def export(threshold: Annotated[float, Query(ge=0, le=1)] = 0) -> dict[str, Any]:
        names = (folder / ("dataset" if number == 1 else f"dataset-{number}") for number in count(1))
        out = next(name for name in names if not name.exists())
        return {"count": await read(lambda: export_dataset(review, out, threshold)), "folder": str(out)}

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def serve(folder: Path, port: int, announce: Callable[[str], object]) -> None:
    """Until interrupted. Port 0 takes any free one."""
    app = create_app(folder)
    with socket.create_server(("127.0.0.1", port)) as listener:
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
