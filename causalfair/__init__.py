"""Find out whether a decision system is unfair because of a protected attribute.

The public names are listed in the stub beside this file. They load on first use, so the import is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
