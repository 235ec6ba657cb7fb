"""The refusals and the notice that are about torch backends. Each holds other refusals, which `error_for` words."""

from collections.abc import Callable

from abisolve.model.errors import NoSolutionError, Refusal
from abisolve.model.install_refusals import WithoutBackend
from abisolve.model.remarks import Notice, Remark
from abisolve.solve.strategy_refusals import NoBackend, WrongBackend

ErrorFor = Callable[[Refusal], NoSolutionError]


def with_errors(notice: Remark, error_for: ErrorFor) -> Remark:
    """A notice in which the refusals for the backends that were passed over are errors, which can be printed."""
    if notice.kind is not Notice.BACKEND:
        return notice
    values = dict(notice.values)
    values["failures"] = {backend: error_for(refusal) for backend, refusal in values["failures"].items()}
    return Notice.BACKEND(**values)


def _no_backend(refusal: NoBackend, error_for: ErrorFor) -> NoSolutionError:
    errors = {backend: error_for(failure) for backend, failure in refusal.failures.items()}
    causes = [f"{backend}: {error}".replace("\n", "\n  ") for backend, error in errors.items()]
    return NoSolutionError(
        "\n  ".join([f"no torch backend for {refusal.gpu} has a solution", *causes]),
        next((f"with {backend}, {error.hint}" for backend, error in errors.items() if error.hint), None),
        [fault for error in errors.values() for fault in error.faults],
        refusal.gave_up,
    )


def _wrong_backend(refusal: WrongBackend, error_for: ErrorFor) -> NoSolutionError:
    error = error_for(refusal.refusal)
    other_hint = f"; or {error.hint}" if error.hint else ""
    error.hint = f"{refusal.torch} would run: give --torch-backend {refusal.backend}{other_hint}"
    return error


def _without_backend(refusal: WithoutBackend, error_for: ErrorFor) -> NoSolutionError:
    error, backend = error_for(refusal.refusal), refusal.backend
    why = f"could not be read: {refusal.failure}" if refusal.failure else f"is used with --torch-backend {backend}"
    message = f"{error}\nThe installed torch is a build for {backend}, whose index {why}"
    return NoSolutionError(message, error.hint, error.faults, error.gave_up)


REFUSALS: dict[type[Refusal], Callable[..., NoSolutionError]] = {
    NoBackend: _no_backend,
    WrongBackend: _wrong_backend,
    WithoutBackend: _without_backend,
}
