"""The stages of a run, in their order. Start reading at run.py."""
