"""What a frozen program needs of tfproto that no import statement shows."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# The modules of the schemas are imported by name, on first use.
hiddenimports = collect_submodules("tfproto.pb")
# The .proto files behind get_include().
datas = collect_data_files("tfproto.pb", excludes=["**/*.pyi"])
