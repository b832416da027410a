"""The filter on a grid."""
