"""Takes a file that another tool has quantised as the INT8 variant. Its quantisers stay as they are."""

from dataclasses import replace

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.base.errors import InputError
from ads.base.progress import Progress
from ads.export.assemble import assemble
from ads.export.request import INT8_OPTIONS, Request
from ads.export.sources import module, onnx_file
from ads.export.sources.registry import open_source
from ads.export.sources.source import Source
from ads.graph.builder import shape_of
from ads.spec.card import Card


def open_both(request: Request, progress: Progress) -> tuple[Source, Source]:
    """Open the quantised file and its float model. `weights` can only be meant for the second."""
    quantised = open_source(replace(request, weights=None, weights_key=None), progress)
    if not quantised.is_quantised:
        raise InputError(
            f"{request.source} is not quantised, and is its own reference. Leave out {option('reference')}."
        )
    plain = _open_float_model(replace(request, source=request.reference, reference=None), progress)
    if plain.is_quantised:
        raise InputError(f"{request.reference} is quantised too. Give {option('reference')} the float model.")
    return quantised, plain


def _open_float_model(request: Request, progress: Progress) -> Source:
    if not (onnx_file.recognises(request) or module.recognises(request)):
        raise InputError(
            f"{option('reference')} is {request.source}. Give an ONNX file, or a module as pkg.module:name."
        )
    try:
        return open_source(request, progress)
    except InputError:
        if request.output_name is None:
            raise
    return open_source(replace(request, output_name=None), progress)  # That name may be the quantised file's alone.


def require_no_int8_options(request: Request) -> None:
    request.refuse(
        (*INT8_OPTIONS, "compress"), f"does not apply, since {request.source} is quantised already. Leave it out."
    )
    if request.fp16 and request.reference is None:
        raise InputError(f"FP16 is made from the float model. Give that as {option('reference')}.")


def as_variant_of(fp32: ModelFile, plain: Source, quantised: Source) -> ModelFile:
    """The variants of a model share one card, so the two graphs must take and give the same."""
    differences = {
        "inputs": (plain.card.input_in_words, quantised.card.input_in_words),
        "classes": (_classes(plain.card), _classes(quantised.card)),
        "outputs": (_outputs(plain), _outputs(quantised)),
    }
    for what, (of_plain, of_quantised) in differences.items():
        if of_plain != of_quantised:
            raise InputError(
                f"The two models have different {what}: {of_plain} in float, and {of_quantised} in INT8. "
                f"Give {option('reference')} the model that was quantised."
            )
    return assemble(quantised.graph, fp32.card.as_variant("int8"), fp32.path.with_name("int8.onnx"))


def _classes(card: Card) -> str:
    return "; ".join(", ".join(head.labels.names) for head in card.heads.values())


def _outputs(source: Source) -> str:
    heads = source.card.heads.values()
    shapes = map(shape_of, source.graph.graph.outputs)
    return "; ".join(
        f"{head.settings.get('decoder', head.kind)} {shape}" for head, shape in zip(heads, shapes, strict=True)
    )
