from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from werkzeug import Response

from tests.execute.servers import serving
from tests.execute.stacks import output, reads, runs, thing

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def test_apply_trace_has_resource_spans(stack, engine):
    keyed = thing("keyed", extra="for_each = toset([var.tenant])")
    broken = thing("broken", "terraform_data.slow.id", runs("echo ${var.tenant}; exit 1"))
    app = reads("network") + 'variable "tenant" {}\n' + keyed + thing("slow", extra=runs("sleep 0.3")) + broken
    repo = stack({"network/main.tf": output("id", "1"), "app/main.tf": app}, engine)
    bodies = []
    with serving(lambda request: bodies.append(request.data) or Response()) as url:
        repo.environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "TRACEPARENT": f"00-{TRACE}-{CALLER}-01",
            "TF_VAR_tenant": "confidential",
        }
        repo.apply(answers="", code=1)
    batches = [batch for body in bodies for batch in ExportTraceServiceRequest.FromString(body).resource_spans]
    spans = {span.span_id: span for batch in batches for scope in batch.scope_spans for span in scope.spans}

    def path(span):
        return (*path(spans[span.parent_span_id]), span.name) if span.parent_span_id.hex() != CALLER else (span.name,)

    found = {path(span): span for span in spans.values()}
    component = ("planpost apply", "apply", "app")
    slow = (*component, "apply", "create terraform_data.slow")
    assert {span.trace_id.hex() for span in spans.values()} == {TRACE}
    assert (*component, "plan", "read data.terraform_remote_state.network") in found
    assert (*component, "apply", "create terraform_data.keyed[hidden-1]") in found
    provisioner = found[*slow, "provisioner local-exec"]
    assert provisioner.end_time_unix_nano - provisioner.start_time_unix_nano >= 0.3e9
    assert found[slow].status.code == Status.STATUS_CODE_UNSET
    assert found[*component, "apply", "create terraform_data.broken"].status.code == Status.STATUS_CODE_ERROR
    assert "local-exec provisioner error" in found[component].status.message
    assert b"confidential" not in b"".join(bodies)


def test_nothing_is_imported_without_the_variables(stack):
    repo = stack({"app/main.tf": thing("a")})
    repo.environment = {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = repo.run("plan", answers="").err
    assert "ghapp.execute.tracing.spans" in imports
    assert "opentelemetry" not in imports
