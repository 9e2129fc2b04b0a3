#!/usr/bin/env python
"""The same commands as the `trialtune` console script."""

from trialtune.cli import main

if __name__ == "__main__":
    main()
