"""Changes to the traced decoder's graph that make a step quicker."""

from collections import defaultdict
from typing import Any

import numpy as np

from .graphs import import_openvino

STEP_INPUTS = ("embeddings", "attention_mask", "position_ids", "scored", "beam_idx")


def keep_cache_inside(graph: Any, heads: int, width: int) -> Any:
    """Make the keys and values the graph's own state, so that they do not cross its border at every step."""
    openvino = import_openvino()
    ops = openvino.opset13
    parameters, results = graph.get_parameters(), graph.get_results()
    kept, past = parameters[: len(STEP_INPUTS)], parameters[len(STEP_INPUTS) :]
    for parameter, name in zip(kept, STEP_INPUTS, strict=True):
        parameter.set_friendly_name(name)
        parameter.output(0).get_tensor().set_names({name})
    batch = ops.gather(ops.shape_of(kept[0], output_type="i64"), ops.constant([0]), ops.constant(0))
    empty_shape = ops.concat([batch, ops.constant(np.array([heads, 0, width], np.int64))], 0)
    sinks = []
    for index, (parameter, result) in enumerate(zip(past, results[2:], strict=True)):
        info = openvino.op.util.VariableInfo()
        info.data_shape, info.data_type = parameter.get_partial_shape(), openvino.Type.f32
        info.variable_id = f"past.{index}"
        variable = openvino.op.util.Variable(info)
        state = ops.read_value(ops.broadcast(ops.constant(0.0, np.float32), empty_shape), variable)
        parameter.output(0).replace(state.output(0))
        sinks.append(ops.assign(result.input_value(0).get_node(), variable))
    return openvino.Model([result.input_value(0) for result in results[:2]], sinks, kept, "decoder")


def _weight_products(graph: Any) -> list[Any]:
    products = [node for node in graph.get_ordered_ops() if node.get_type_name() == "MatMul"]
    return [node for node in products if node.input_value(1).get_node().get_type_name() == "Constant"]


def join_products(graph: Any) -> None:
    """Make one product of those that share an input: OpenVINO plans each again whenever the tokens' number changes."""
    ops, by_input = import_openvino().opset13, defaultdict(list)
    for node in _weight_products(graph):
        if node.get_transpose_b():
            source = node.input_value(0)
            by_input[source.get_node().get_name(), source.get_index()].append(node)
    for nodes in (nodes for nodes in by_input.values() if len(nodes) > 1):
        weights = [node.input_value(1).get_node().data for node in nodes]  # each (outputs, inputs)
        joined = ops.matmul(nodes[0].input_value(0), ops.constant(np.concatenate(weights)), False, True)
        parts = ops.variadic_split(joined, -1, [len(own) for own in weights])
        for node, part in zip(nodes, parts.outputs(), strict=True):
            node.output(0).replace(part)


def quantise_weights(graph: Any) -> None:
    """Store each weight matrix as int8, with a scale for each output: decoding is bound by memory bandwidth."""
    ops = import_openvino().opset13
    for node in _weight_products(graph):
        weights = node.input_value(1).get_node().data
        scales = np.abs(weights).max(axis=int(node.get_transpose_b()), keepdims=True).clip(min=1e-12) / 127
        integers = ops.constant(np.rint(weights / scales).astype(np.int8))
        restored = ops.multiply(ops.convert(integers, np.float32), ops.constant(scales.astype(np.float32)))
        node.input(1).replace_source_output(restored.output(0))
