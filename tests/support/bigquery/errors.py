"""Errors, in the form that Google's APIs give them."""

from typing import Any

Json = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason

    @property
    def body(self) -> Json:
        detail = {"message": str(self), "domain": "global", "reason": self.reason}
        return {"error": {"code": self.status, "message": str(self), "errors": [detail]}}


class Violation(ApiError):
    """A request that no correct client sends, whatever the state of the service."""

    def __init__(self, message: str, status: int = 400, reason: str = "invalid") -> None:
        super().__init__(status, reason, message)


def invalid(message: str) -> ApiError:
    return ApiError(400, "invalid", message)


def not_found(what: str) -> ApiError:
    return ApiError(404, "notFound", f"Not found: {what}")
