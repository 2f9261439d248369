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


@cache
def files_of(name):
    """Each peer's file, inside our pre- and post-processing so that only the quantisers differ."""
    card = subjects.exported(name).card
    frames = subjects.calibration_frames(name)
    folder = subjects.new_folder()
    size = card.input.padded_size
    exported = stock.export(subjects.subject(name).network, folder / "stock.onnx", size, opset_version=OPSET)
    quantization.quant_pre_process(exported, exported, skip_symbolic_shape=True)
    input_name = onnx.load(exported).graph.input[0].name

    def feed(sample):
        pixels = stock.preprocess(sample.frame_bgr, card)
        return {
            input_name: np.pad(
                pixels, [(0, 0), (0, 0), (0, size.height - pixels.shape[2]), (0, size.width - pixels.shape[3])]
            )
        }

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.feeds = map(feed, frames)

        def get_next(self):
            return next(self.feeds, None)

    def with_onnxruntime(**options):
        quantization.quantize_static(exported, folder / "peer.onnx", Reader(), **options)
        return onnx.load(folder / "peer.onnx")

    seven_bit = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    protos = {
        "ONNX Runtime, defaults": with_onnxruntime(),
        "ONNX Runtime, uint8 and 7-bit": with_onnxruntime(**seven_bit),
        "NNCF, defaults": nncf.quantize(onnx.load(exported), nncf.Dataset(frames, feed), subset_size=len(frames)),
    }
    return {peer: assemble(ir.from_proto(proto), card, folder / "peer.onnx") for peer, proto in protos.items()}
