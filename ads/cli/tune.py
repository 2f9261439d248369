"""The tuning options of `ads export`, and what it says about the result."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from ads.base.errors import InputError
from ads.base.text import percent
from ads.cli import options
from ads.cli.terminal import say

if TYPE_CHECKING:
    from ads.export.tune.tuner import TuneRequest
    from ads.spec.card import Tuning

_OPTIONS: dict[str, dict[str, Any]] = {
    "runtime": {"metavar": "NAME", "help": "What to tune for: onnxruntime or openvino."},
    "threads": {"type": options.COUNT, "help": "The threads to tune for.  [default: 4, or as many as there are cores]"},
}
tune_options = options.add_options(_OPTIONS)


def tune_request(tune: bool, runtime: str | None, threads: int | None) -> "TuneRequest | None":
    if not tune:
        options.refuse_given(_OPTIONS, "is an option of tuning. Add --tune, or leave it out.")
        return None
    if runtime is None:
        raise InputError("Say which runtime to tune for: --runtime onnxruntime, or --runtime openvino.")
    from ads.export.tune.tuner import TuneRequest

    (request := TuneRequest(runtime.lower(), threads)).check()
    return request


def show_tuning(tuning: "Tuning") -> None:
    where = f"{tuning.runtime} with {tuning.threads} thread{'s' * (tuning.threads > 1)} on {tuning.processor}"
    if tuning.choices:
        times = f"{tuning.tuned_ms:.1f} ms against {tuning.untuned_ms:.1f}"
        say(f"  Tuned for {where}: {tuning.untuned_ms / tuning.tuned_ms:.2f} times as fast ({times}).")
        for form, count in Counter(tuning.choices.values()).items():
            say(f"    {form}" + f", in {count} layers" * (count > 1))
        say(f"    {percent(tuning.agreement)} of its answers are the untuned graph's.")
    else:
        say(f"  For {where}, no other form was both faster and right, so the graph is as it was.")
    if tuning.given_up:
        say(f"    Faster forms of {len(tuning.given_up)} parts were given up, since they cost parity.", "yellow")
