#!/usr/bin/env python3
"""usage: folders.py PREFIX LIBDIR PYTHON_DIR

Prints the folder to install the Python package in, and the way from there to the library. Unless
PYTHON_DIR names a folder, it is one under PREFIX that this Python searches, if there is any.
Meson's own choice is not searched on Debian under /usr/local."""

import os
import site
import sys
import sysconfig

prefix, libdir, chosen = sys.argv[1:]
searched = [folder for folder in site.getsitepackages()
            if folder.startswith(os.path.join(prefix, "lib"))]
usual = sysconfig.get_path("purelib", "posix_prefix", {"base": prefix})
package = os.path.join(prefix, chosen or [*searched, usual][0], "tickwise")
print(package)
print(os.path.relpath(os.path.join(prefix, libdir), package))
