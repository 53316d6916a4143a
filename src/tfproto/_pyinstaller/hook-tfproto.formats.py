"""The same for the formats, which a program that uses only the messages does without."""

from PyInstaller.utils.hooks import collect_data_files

# The extra's packages are looked for before any is imported.
hiddenimports = ["ml_dtypes", "fastcrc", "cramjam", "zlib_ng"]
# The op lists.
datas = collect_data_files("tfproto.formats")
