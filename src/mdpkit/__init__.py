"""Optimal policies for Markov decision processes, with a proven error bound."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    # Type checkers cannot follow the sums in `api.__all__`, so each part is named again.
    from mdpkit import pages as pages
    from mdpkit.api import *  # noqa: F403
    from mdpkit.api.comparing import *  # noqa: F403
    from mdpkit.api.continuous import *  # noqa: F403
    from mdpkit.api.learning import *  # noqa: F403
    from mdpkit.api.partial import *  # noqa: F403
    from mdpkit.api.policies import *  # noqa: F403
    from mdpkit.api.showing import *  # noqa: F403
    from mdpkit.studies import study as study
else:

    def __getattr__(name: str) -> object:
        # The public names load on first use, so that `mdpkit --help` does not wait for NumPy.
        api = import_module("mdpkit.api")
        globals().update({key: getattr(api, key) for key in api.__all__}, __all__=[*api.__all__, "pages", "study"])
        globals().update(pages=import_module("mdpkit.pages"), study=import_module("mdpkit.studies").study)
        if name not in globals():
            raise AttributeError(f"module 'mdpkit' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
