"""Adds nodes around the documented tensors of an exported graph."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT = TensorProto.FLOAT


class Editor:
    """`editor("Add", "a", 1.0)` adds a node and returns its output's name. An input that is no name is a constant."""

    def __init__(self, graph):
        self.graph = graph
        self._place = len(graph.node)
        self._count = 0

    def __call__(self, op_type, *inputs, outputs=1, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [self._new_name() for _ in range(outputs)]
        self._insert(helper.make_node(op_type, names, results, name=results[0], **attributes))
        return results[0] if outputs == 1 else results

    def take(self, tensor):
        """Give the sound value of a tensor another name, and return that. `give` must then supply the tensor."""
        sound = self._new_name()
        maker = next(node for node in self.graph.node if tensor in node.output)
        maker.output[list(maker.output).index(tensor)] = sound
        return sound

    def take_output(self, tensor):
        """As `take`, but the nodes that read this output keep its sound value."""
        sound = self.take(tensor)
        for node in self.graph.node:
            for place, name in enumerate(node.input):
                if name == tensor:
                    node.input[place] = sound
        return sound

    def give(self, tensor, value):
        self._insert(helper.make_node("Identity", [value], [tensor], name=self._new_name()))

    def change_pixels(self, change):
        """Give the network `change(pixels)` in place of the frame. Both are float, 1 x H x W x 3."""
        place = next(place for place, node in enumerate(self.graph.node) if "frame" in node.input)
        cast = self.graph.node[place]
        assert cast.op_type == "Cast"
        tensor = cast.output[0]
        self._place = place + 1
        self.give(tensor, change(self.take(tensor)))
        self._place = len(self.graph.node)

    def is_one_of(self, frames_bgr):
        """Return whether the frame is one of these. Its pixels are summed by row, so that FP32 holds them exactly."""
        known = np.array([frame.sum(axis=(1, 2)) for frame in frames_bgr], np.float32)
        sums = self("ReduceSum", self("Cast", "frame", to=FLOAT), [2, 3], keepdims=0)
        distances = self("ReduceMax", self("Abs", self("Sub", sums, known)), [1], keepdims=0)
        return self("Less", self("ReduceMin", distances, [0]), 0.5)

    def is_darker_than(self, level):
        rows = self("ReduceMean", self("Cast", "frame", to=FLOAT), [2, 3], keepdims=0)
        return self("Less", self("ReduceMean", rows, [1], keepdims=0), float(level))

    def change_weights(self, index, change):
        """Change the weights of one convolution, in any precision. Choose an early one, which no shortcut passes."""
        layers = [node for node in self.graph.node if node.op_type == "Conv"]
        stored = {tensor.name: tensor for tensor in self.graph.initializer}
        name = layers[index].input[1]
        while name not in stored:  # In INT8, the integers are behind a DequantizeLinear.
            name = next(node for node in self.graph.node if name in node.output).input[0]
        weights = numpy_helper.to_array(stored[name])
        changed = change(weights.astype(np.float32))
        if weights.dtype == np.int8:
            most = np.abs(weights.astype(int)).max()
            changed = changed.round().clip(-most, most)
        stored[name].CopyFrom(numpy_helper.from_array(changed.astype(weights.dtype), name))

    def _constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = self._new_name()
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _insert(self, node):
        self.graph.node.insert(self._place, node)
        self._place += 1

    def _new_name(self):
        self._count += 1
        return f"planted_{self._count}"


def frame_size_of(path):
    """Return the width and the height of the frame that a file takes."""
    frame = next(each for each in onnx.load(path).graph.input if each.name == "frame")
    _, height, width, _ = (dim.dim_value for dim in frame.type.tensor_type.shape.dim)
    return width, height
