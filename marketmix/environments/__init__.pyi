from ._gymnasium import MarketEnv as MarketEnv
from ._pettingzoo import MarketAECEnv as MarketAECEnv
