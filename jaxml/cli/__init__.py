"""The ``jaxml`` command."""
