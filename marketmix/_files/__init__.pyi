from .demo import demo_forecasts as demo_forecasts
from .hub import read_hub as read_hub
from .reading import read_forecasts as read_forecasts
from .submission import write_hub as write_hub
from .writing import write_forecasts as write_forecasts
