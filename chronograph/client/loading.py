"""The part of a connection that loads files and DataFrames."""

from chronograph.client.live import Live


class Loading(Live):
    pass
