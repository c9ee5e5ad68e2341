"""Random scenarios in sets. A family is one kind of scenario; a round draws each once."""

from collections.abc import Iterable
from pathlib import Path

from testbed.draws import causes, flows, incidents, moving, queues, services, sharing, whatif
from testbed.draws.parts import Case, Dice

LAB_SETS = {
    "flows": flows.FAMILIES,
    "sharing": sharing.FAMILIES,
    "moving": moving.FAMILIES,
    "causes": causes.FAMILIES,
    "whatif": whatif.FAMILIES,
}
#: These need the guest.
GUEST_SETS = {
    "queues-sharing": queues.SHARING,
    "queues-causes": queues.CAUSES,
    "transfers": whatif.GUEST_FAMILIES,
    "services": services.FAMILIES,
    "incidents": incidents.FAMILIES,
}
SETS = LAB_SETS | GUEST_SETS


def draw_cases(sets: Iterable[str], rounds: int, seed: int) -> dict[Path, Case]:
    """Cases by their folder. Each has its own dice, so adding a family changes no other."""
    cases = {}
    for number in range(rounds):
        for set_name in sets:
            for family_name, family in SETS[set_name].items():
                folder = Path(set_name, f"{family_name}-{number:02}")
                dice = Dice(f"{seed}/{folder}")
                cases[folder] = case = family(dice)
                for scenario in case.scenarios:
                    scenario["seed"] = dice.getrandbits(31)
    return cases


def family_of(folder: Path) -> str:
    return folder.name.rpartition("-")[0]
