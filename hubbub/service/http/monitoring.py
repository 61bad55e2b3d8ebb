"""Whether the service is well, and what it has done and spent."""

from collections.abc import Iterator
from time import monotonic

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hubbub.service.jobs.month import this_month
from hubbub.service.parts import Service


class Timing:
    """Counts requests by route and status, and times each until its answer begins."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "hubbub_request_seconds", "Time to an answer.", ["route", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = monotonic()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "none")
                self._seconds.labels(route, message["status"]).observe(monotonic() - began)
            await send(message)

        await self._app(scope, receive, timed)


class _Figures(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("hubbub_jobs", "Jobs by status.", labels=["status"])
        for status, count in self._service.jobs.counts().items():
            jobs.add_metric([status], count)
        yield jobs
        budget = self._service.scheduler.budget
        yield GaugeMetricFamily("hubbub_month_spent_usd", "Spent this month.", budget.spent_usd)
        about = "The worst case of the calls in flight."
        yield GaugeMetricFamily("hubbub_month_reserved_usd", about, budget.reserved_usd)
        if budget.cap_usd is not None:
            yield GaugeMetricFamily("hubbub_month_budget_usd", "The cap.", budget.cap_usd)


def routes(service: Service, registry: CollectorRegistry) -> APIRouter:
    router = APIRouter(tags=["monitoring"])
    registry.register(_Figures(service))

    @router.get("/health", openapi_extra={"security": []})
    def health() -> dict[str, str]:
        """Needs no token. It answers 503 while the database does not."""
        service.database.ping()
        return {"status": "ok"}

    @router.get("/metrics", response_class=Response)
    def metrics(request: Request) -> Response:
        """For Prometheus."""
        encode, media = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"Content-Type": media})

    @router.get("/spending")
    async def spending() -> dict[str, str | float | None]:
        """This month's, in which a call that broke off counts at its worst case."""
        await service.scheduler.recovered.wait()
        budget = service.scheduler.budget
        figures = {"spent_usd": budget.spent_usd, "reserved_usd": budget.reserved_usd}
        return {"month": this_month(), "budget_usd": budget.cap_usd, **figures}

    return router
