"""`cg.controllers`: the ready-made controllers, and the types that any controller is given."""

from chronograph.control.local import LocalWorkers
from chronograph.control.metrics import HotVertex, Metrics, ShardMetrics
from chronograph.control.scaling import Scaling
from chronograph.control.skew import Skew
from chronograph.control.steering import Steering
from chronograph.control.tuning import Tuning

__all__ = ["HotVertex", "LocalWorkers", "Metrics", "Scaling", "ShardMetrics", "Skew", "Steering", "Tuning"]
