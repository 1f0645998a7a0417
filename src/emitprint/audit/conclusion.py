"""What the checks add up to, in plain words."""

from __future__ import annotations

from emitprint.audit.checks import Check
from emitprint.audit.shifts import FALLS, HOLDS
from emitprint.audit.shortcuts import HINTS, PREDICTS

_LEAST_SKILL = 0.5

_VERDICTS = {
    "confounded": "These data cannot prove a fingerprint: the labels follow how the devices were recorded.",
    "weak": "These data show little or no fingerprint: the devices are often confused in any conditions.",
    "fragile": "The devices can be told apart, but much less well once conditions change.",
    "untested": "The devices can be told apart, but nothing here shows that this outlasts one recording.",
    "supported": "These data support a fingerprint in the conditions that they cover.",
}
_ADVICE = {
    "level": "Level goes with position, and so do echoes, which can pass for hardware. "
    "Move the devices about.",
    "receiver": "Record every device on every receiver.",
    "day": "Record every device on every day.",
    "payload": "The default recipe ignores it, but a method that sees whole bursts can learn the message and "
    "would then accept a clone.",
}


def conclude(shortcuts: list[Check], shifts: list[Check]) -> tuple[str, list[str]]:
    """The verdict, and sentences of which the first spells it out."""
    verdict = _verdict(shortcuts, shifts)
    sentences = [_VERDICTS[verdict]]
    sentences += [
        f"The {check.name} alone names {check.accuracy:.0%} of the bursts, where chance gives "
        f"{check.chance:.0%}. {_ADVICE[check.name]}"
        for check in shortcuts
        if check.finding in (PREDICTS, HINTS)
    ]
    mixed, *others = shifts
    sentences += [
        f"Accuracy falls from {mixed.accuracy:.0%} to {check.accuracy:.0%} with another {check.name}. "
        f"Enrol from several {check.name}s."
        for check in others
        if check.finding == FALLS and verdict != "weak"
    ]
    if untested := [check.name for check in others if check.accuracy is None and check.name != "file"]:
        sentences.append(f"Not tested: another {' or '.join(untested)}. Expect lower accuracy there.")
    return verdict, sentences


def _verdict(shortcuts: list[Check], shifts: list[Check]) -> str:
    clues = {check.name: check.finding for check in shortcuts}
    held = {check.name for check in shifts if check.finding == HOLDS}
    # A condition that goes with the label is excused only if the devices stay apart when it changes.
    if any(clues[name] in (PREDICTS, HINTS) for name in {"receiver", "day"} - held):
        return "confounded"
    if clues["level"] == PREDICTS and not held & {"receiver", "day"}:
        return "confounded"
    if shifts[0].skill < _LEAST_SKILL:
        return "weak"
    findings = {check.finding for check in shifts}
    return "fragile" if FALLS in findings else "supported" if HOLDS in findings else "untested"
