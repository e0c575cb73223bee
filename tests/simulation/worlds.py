"""Every world, by its name on the command line. Each is made from a seed."""

from tests.simulation import control_world
from tests.simulation.notifying import NotifyingWorld
from tests.simulation.programming import ProgramWorld
from tests.simulation.switching import ControlWorld
from tests.simulation.triggering import TriggerWorld
from tests.simulation.world import World, has_sql

WORLDS = {
    "money": lambda seed: World(seed, has_sql(seed)),
    "epochs": NotifyingWorld,
    "triggers": TriggerWorld,
    "programs": ProgramWorld,
    "control": lambda seed: ControlWorld(seed, has_sql(seed)),
    "control-epochs": control_world.ControlledNotifyingWorld,
    "control-triggers": control_world.ControlledTriggerWorld,
    "control-programs": control_world.ControlledProgramWorld,
}
