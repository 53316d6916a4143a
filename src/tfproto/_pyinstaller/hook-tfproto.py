"""What a frozen program needs of tfproto that no import statement shows."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

from tfproto._kernel._fingerprint import PACKAGES

# The modules of the schemas and the compiled kernel are imported by name.
hiddenimports = [*collect_submodules("tfproto.pb"), *collect_submodules("tfproto._kernel")]
# The .proto files behind get_include(), and the sources that the kernel is checked against.
datas = collect_data_files("tfproto.pb", excludes=["**/*.pyi"]) + collect_data_files("tfproto._kernel")
# Compiled modules that stand in for .py files are found at run time, by a checksum of those files.
for package in PACKAGES:
    datas += collect_data_files("tfproto." + package.replace("/", "."), include_py_files=True)
