from pathlens.fit.models.machine import Machine, stationary

__all__ = ["Machine", "stationary"]
