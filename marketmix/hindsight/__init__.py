"""What could have been done with the outcomes in hand. These are yardsticks, not forecasts.

>>> import marketmix as mm
>>> forecasts = mm.Forecasts([[1, 3], [1, 3], [2, 6]], [1, 3, 6])
>>> best_expert(forecasts).name, best_sequence(forecasts, switches=1).mean_loss
('best expert: 1', 0.0)
"""

from marketmix.hindsight._blends import best_convex, best_linear
from marketmix.hindsight._expert import best_expert
from marketmix.hindsight._reference import Reference
from marketmix.hindsight._sequence import best_sequence

__all__ = ["Reference", "best_convex", "best_expert", "best_linear", "best_sequence"]
