"""The same for the formats, which a program that uses only the messages does without."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# The compiled kernel is imported by name, and the extra's packages are looked for before any is imported.
hiddenimports = [*collect_submodules("tfproto._kernel"), "ml_dtypes", "fastcrc", "cramjam", "zlib_ng"]
# The op lists, and the sources that the kernel is checked against.
datas = collect_data_files("tfproto.formats")
