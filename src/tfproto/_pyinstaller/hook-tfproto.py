"""What a frozen program needs of tfproto that no import statement shows."""

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules

from tfproto._kernel._fingerprint import PACKAGES

# The modules of the schemas, the codec and the compiled kernel are imported by name.
hiddenimports = []
for package in ("tfproto.pb", "tfproto._codec", "tfproto._kernel"):
    hiddenimports += collect_submodules(package)

# The .proto files behind get_include(), and the sources that the kernel is checked against.
datas = collect_data_files("tfproto.pb", excludes=["**/*.pyi"]) + collect_data_files("tfproto._kernel")

# Compiled modules that stand in for .py files are found at run time, by a checksum of those files.
binaries = []
for folder in PACKAGES:
    package = "tfproto." + folder.replace("/", ".")
    datas += collect_data_files(package, include_py_files=True)
    binaries += collect_dynamic_libs(package, search_patterns=["*.so", "*.pyd"])
