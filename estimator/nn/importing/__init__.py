"""Networks as people save them: state dicts, live torch modules, and ONNX files."""
