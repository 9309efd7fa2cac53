from .demo import demo_forecasts as demo_forecasts
from .hub.reading import read_hub as read_hub
from .hub.submission import write_hub as write_hub
from .reading import read_forecasts as read_forecasts
from .tables.writing import write_forecasts as write_forecasts
