"""A head is one answer of a model, such as a mask or boxes. All that differs between the kinds of head is in here.

Each kind has a folder, with a subclass of `Head` that is registered in `registry.py` or by an entry point.
"""
