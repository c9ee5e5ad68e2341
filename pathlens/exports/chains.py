"""The simulator's loss chains as loss models, so that every target can convert them."""

from dataclasses import dataclass

import numpy as np

from pathlens.fit import Bernoulli, LossModel, Machine
from pathlens.fit.models.machine import Dwell
from pathlens.path.wiring import LossChain


@dataclass(frozen=True)
class Chain(LossModel):
    kind = "chain"
    title = "Markov chain"

    chain: LossChain

    def process(self) -> Machine:
        chain = self.chain
        timed: Dwell = "fixed" if chain.dwell_sd_s else "exponential"
        return Machine.from_flows(
            "packets" if chain.clock == "packet" else timed,
            np.array(chain.transitions, dtype=float),
            np.array(chain.drop_probabilities, dtype=float),
        )


def model_of(chain: LossChain | None) -> LossModel:
    if chain and len(chain.drop_probabilities) > 1:
        return Chain(chain)
    return Bernoulli(chain.drop_probabilities[0] if chain else 0.0)
