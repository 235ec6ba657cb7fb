"""Notes on trials in the locks of earlier releases."""

from abisolve.model.trial_results import error_summary

_SEEN_IN_A_TRIAL = "was seen to fail in a trial: "


def with_summary_only(note: str) -> str:
    """The text of a lock's note, with the error of a trial cut down to its summary. Release 0.1 wrote it whole."""
    start, seen, error = note.partition(_SEEN_IN_A_TRIAL)
    return start + seen + error_summary(error) if seen else note
