"""The parts of accelerator.py. They start the measurements, and never a framework."""
