"""The C++ cores against the definitions. test_instruction_sets.py repeats these on each target."""
