"""Hides the converters' warnings, which would bury the results. It is imported before them."""

import logging
import warnings

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
