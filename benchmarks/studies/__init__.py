"""Accuracy studies. Run ``python -m benchmarks.studies --help`` in the checkout."""
