"""Ready-made I/O functions and sources, to register with `graph.io` and `graph.source`."""

from chronograph.gateway.http import Http, HttpError
from chronograph.gateway.http_calls import Request, Response, http, webhook
from chronograph.gateway.tcp_in import tcp_in
from chronograph.gateway.tcp_out import tcp_out

__all__ = ["Http", "HttpError", "Request", "Response", "http", "tcp_in", "tcp_out", "webhook"]
