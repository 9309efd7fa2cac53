"""What the environments take from Gymnasium and PettingZoo, or else how to install them."""

try:
    from gymnasium import Env
    from gymnasium.error import ResetNeeded
    from gymnasium.spaces import Box
    from pettingzoo import AECEnv
except ImportError as error:
    raise ImportError(
        "marketmix.environments needs Gymnasium and PettingZoo. "
        "Install them with: pip install 'marketmix[environments]'"
    ) from error

__all__ = ["AECEnv", "Box", "Env", "ResetNeeded"]
