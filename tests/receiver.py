"""An OTLP receiver on loopback, over HTTP and gRPC, that writes what it gets as the Collector's file exporter does."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc


class Receiver:
    def __init__(self):
        self.bodies, self.logs, self.metrics = [], [], []
        self.paths, self.answer = ("traces", "logs", "metrics"), b""
        self.status, self.answering = 200, threading.Event()
        self.answering.set()

    def dump(self, path="received.pb"):
        Path(path).write_bytes(b"".join(len(body).to_bytes(4, "big") + body for body in self.bodies))
        return path


@contextlib.contextmanager
def receiving(protocol="http/protobuf"):
    """Gives the receiver, and the variables that point an exporter at it."""
    receiver = Receiver()

    class Http(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            receiver.answering.wait()
            signal = self.path.rpartition("/")[2]
            status = receiver.status if signal in receiver.paths else 405
            if status == 200:
                getattr(receiver, "bodies" if signal == "traces" else signal).append(body)
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.send_header("content-length", str(len(receiver.answer)))
                self.end_headers()
                self.wfile.write(receiver.answer)

        def log_message(self, *_):
            pass

    class Grpc(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            receiver.bodies.append(request.SerializeToString())
            return trace_service_pb2.ExportTraceServiceResponse.FromString(receiver.answer)

    with contextlib.ExitStack() as stack:
        if protocol == "grpc":
            server = grpc.server(ThreadPoolExecutor(2))
            trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Grpc(), server)
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            stack.callback(server.stop, 0)
        else:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Http))
            port = server.server_address[1]
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(receiver.answering.set)
        yield (
            receiver,
            {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}", "OTEL_EXPORTER_OTLP_PROTOCOL": protocol},
        )
