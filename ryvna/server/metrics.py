"""`/metrics` for Prometheus. Without its token nothing is measured, and the library is not loaded."""

import hmac
import shutil
import time
from collections.abc import Mapping
from typing import Any

import quart

from ..core.calls.operation import Operation
from ..core.errors import Code, RyvnaError, not_found
from ..core.identity import accounts
from ..core.quotas import usage_of
from ..service.pipeline import Caller, Pipeline
from ..service.service import Service
from . import envelope
from .pages.context import arrival, site
from .pages.rendering import respond

blueprint = quart.Blueprint("metrics", __name__)


class MeasuredPipeline(Pipeline):
    def __init__(self, service: Service) -> None:
        import prometheus_client as prometheus

        super().__init__(service)
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._calls = prometheus.Counter(
            "ryvna_calls", "Calls answered.", ["operation", "code"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "ryvna_call_seconds",
            "How long calls took, with any wait that they asked for.",
            ["operation"],
            buckets=(0.001, 0.005, 0.02, 0.1, 1, 60),
            registry=registry,
        )
        gauges = {
            "waiting_calls": ("Calls that are waiting for mail.", lambda: self._waiting.total()),
            "stored_bytes": ("The usage of all accounts.", lambda: _stored_bytes(service)),
            "free_disk_bytes": (
                "Room left for the data.",
                lambda: shutil.disk_usage(service.settings.folder).free,
            ),
        }
        for name, (about, read) in gauges.items():
            prometheus.Gauge(f"ryvna_{name}", about, registry=registry).set_function(read)

    async def call(self, caller: Caller, operation: Operation, sent: Mapping[str, Any]) -> Any:
        began, code = time.perf_counter(), "OK"
        try:
            return await super().call(caller, operation, sent)
        except Exception as error:
            code = (error.code if isinstance(error, RyvnaError) else Code.INTERNAL).name
            raise
        finally:
            self._calls.labels(operation.name, code).inc()
            self._seconds.labels(operation.name).observe(time.perf_counter() - began)


def pipeline_for(service: Service) -> Pipeline:
    return MeasuredPipeline(service) if service.settings.metrics_token else Pipeline(service)


def _stored_bytes(service: Service) -> int:
    with service.store.read() as tx:
        return sum(usage_of(tx, account.id).storage_bytes for account in accounts.everyone(tx))


@blueprint.get("/metrics")
async def metrics() -> quart.Response:
    pipeline = site().pipeline
    if not isinstance(pipeline, MeasuredPipeline):
        raise not_found("page", "Set RYVNA_METRICS_TOKEN to have metrics.")
    if not hmac.compare_digest(
        (arrival().bearer or "").encode(), site().service.settings.metrics_token.encode()
    ):
        refusal = envelope.failure(
            RyvnaError(Code.AUTH_REQUIRED, "Send RYVNA_METRICS_TOKEN as a bearer token.")
        )
        return respond(refusal, 401, mimetype="application/json", headers={"WWW-Authenticate": "Bearer"})
    import prometheus_client as prometheus

    return respond(prometheus.generate_latest(pipeline.registry), content_type=prometheus.CONTENT_TYPE_LATEST)
