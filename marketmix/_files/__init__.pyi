from .demo import demo_forecasts as demo_forecasts
