"""The transform codec: un-rotate, weight, project, quantize and entropy-code."""
