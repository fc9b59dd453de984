"""What can befall the cache's folder between two runs."""

import shutil


def delete_it(folder):
    shutil.rmtree(folder.parent)


def delete_its_rows(folder):
    for path in folder.glob("*.rows"):
        path.unlink()


def tear_its_files(folder):
    for path in folder.glob("*.rows"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_bit_in_each(folder):
    for path in folder.glob("*.rows"):
        data = bytearray(path.read_bytes())
        data[len(data) // 8] ^= 0x40
        path.write_bytes(data)


def edit_its_index(folder):
    index = folder / "index"
    index.write_bytes(index.read_bytes().replace(b'"<f8"', b'"<i8"'))


def kill_its_writer(folder):
    (folder / "unlisted.rows").write_bytes(b"half")
    (folder / "index").write_bytes((folder / "index").read_bytes()[:100] + b"\xff")


DAMAGE = [
    *(flip_a_bit_in_each, tear_its_files, delete_its_rows),
    *(delete_it, edit_its_index, kill_its_writer),
]
