"""A registry over HTTP, with its dashboard."""

from importlib.util import find_spec

from emitprint.errors import MissingExtraError

if not all(
    map(find_spec, ("fastapi", "fastapi_offline", "prometheus_client", "python_multipart", "uvicorn"))
):
    raise MissingExtraError("serving", "server")
