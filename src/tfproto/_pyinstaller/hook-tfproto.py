"""What a frozen program needs of tfproto that no import statement shows."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# The modules of the schemas and the compiled kernel are imported by name.
hiddenimports = [*collect_submodules("tfproto.pb"), *collect_submodules("tfproto._kernel")]
# The .proto files behind get_include(), and the sources that the kernel is checked against.
datas = collect_data_files("tfproto.pb", excludes=["**/*.pyi"]) + collect_data_files("tfproto._kernel")
