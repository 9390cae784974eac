"""Run stages on Ray actors."""
