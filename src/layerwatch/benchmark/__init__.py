"""Shift suites and the power grid."""
