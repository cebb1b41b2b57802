"""One module for each encoder. A module that defines `build(inputs, architecture)` becomes a choice and a study row.

`build` returns a network from batches by `inputs` channels by time to batches by `DEEP_FEATURES`.
"""

import pkgutil

DEEP_FEATURES = 32
ENCODERS = tuple(found.name for found in pkgutil.iter_modules(__path__))
