"""Settings for the whole process, which the command may make and the library may not."""

import atexit
import gc

_OBJECTS_PER_COLLECTION = 50_000


def take_over() -> None:
    # Modules live to the end, so no collection need look at them: not now, nor those that load later.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
