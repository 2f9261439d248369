"""Other quantisers, on the stock export of the same weights and on the same calibration frames."""

from functools import cache

import nncf
import numpy as np
import onnx
import onnx_ir as ir
from onnxruntime import quantization

from ads.export.assemble import assemble
from ads.graph.builder import OPSET
from benchmarks import stock, subjects

PEERS = ("ONNX Runtime, defaults", "ONNX Runtime, uint8 and 7-bit", "NNCF, defaults")


@cache
def files_of(name):
    """Each peer's file, inside our pre- and post-processing so that only the quantisers differ."""
    card = subjects.exported(name).card
    frames = subjects.calibration_frames(name)
    folder = subjects.new_folder()
    size = card.input.padded_size
    exported = stock.export(subjects.subject(name).network, folder / "stock.onnx", size, opset_version=OPSET)

    def padded(frame_bgr):
        pixels = stock.preprocess(frame_bgr, card)
        return np.pad(pixels, [(0, 0), (0, 0), (0, size.height - pixels.shape[2]), (0, size.width - pixels.shape[3])])

    paths = quantised(exported, frames, padded, folder)
    return {peer: assemble(ir.load(path), card, path) for peer, path in paths.items()}


def quantised(float_path, frames, preprocess, folder):
    """Return the path of each peer's INT8 form of an ONNX file. Those that are in `folder` already are kept."""
    paths = {peer: folder / f"peer-{place}.onnx" for place, peer in enumerate(PEERS)}
    if all(path.exists() for path in paths.values()):
        return paths
    prepared = folder / "prepared.onnx"
    onnx.save(onnx.version_converter.convert_version(onnx.load(float_path), OPSET), prepared)
    quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
    input_name = onnx.load(prepared).graph.input[0].name

    def feed(sample):
        return {input_name: preprocess(sample.frame_bgr)}

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.feeds = map(feed, frames)

        def get_next(self):
            return next(self.feeds, None)

    by_default, in_seven_bits, by_nncf = paths.values()
    seven_bit = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantization.quantize_static(prepared, by_default, Reader())
    quantization.quantize_static(prepared, in_seven_bits, Reader(), **seven_bit)
    onnx.save(nncf.quantize(onnx.load(prepared), nncf.Dataset(frames, feed), subset_size=len(frames)), by_nncf)
    return paths
