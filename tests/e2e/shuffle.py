"""Usage: shuffle.py SEED COUNT

Does random things to the current directory, and prints how each one ended. The same seed does the
same things to equal trees.
"""

import errno
import os
import random
import shutil
import stat
import sys

NAMES = ["a", "b", "c", "a b", "a.b", "-\n\udcff"]

# None makes a loop, since git cannot put a directory in the place of one.
TARGETS = [".", "..", "/nowhere", "missing\n"]


def existing(wanted=lambda mode: True):
    paths = [
        os.path.join(directory, name)
        for directory, directories, files in os.walk(".")
        for name in directories + files
    ]
    return sorted(path for path in paths if wanted(os.lstat(path).st_mode))


def pick(wanted=lambda mode: True):
    return random.choice(existing(wanted) or ["missing"])


def any_place():
    return os.path.join(random.choice([".", *existing(stat.S_ISDIR)]), random.choice(NAMES))


def contents():
    text = b"".join(random.choices([b"one\n", b"two\r\n", b"no end"], k=random.randrange(5)))
    return random.choice([text, text, random.randbytes(200)])


def write():
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | random.choice([os.O_TRUNC, os.O_APPEND])
    with open(os.open(any_place(), flags, 0o644), "wb") as file:
        file.write(contents())


def make_directory():
    os.mkdir(any_place())


def make_link():
    os.symlink(random.choice(TARGETS), any_place())


def rename():
    os.rename(pick(), any_place())


def chmod():
    os.chmod(pick(stat.S_ISREG), random.choice([0o644, 0o755, 0o600, 0o664]))
    os.chmod(pick(stat.S_ISDIR), random.choice([0o755, 0o700, 0o1775]))


def remove():
    path = pick()
    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    return path


def replace():
    path = remove()
    random.choice([os.mkdir, os.mknod, lambda link: os.symlink(".", link)])(path)


WEIGHTS = {write: 8, make_directory: 5, make_link: 1, rename: 4, chmod: 2, remove: 1, replace: 2}

random.seed(sys.argv[1])
for action in random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=int(sys.argv[2])):
    try:
        action()
        print(action.__name__, "done")
    except OSError as error:
        print(action.__name__, errno.errorcode[error.errno])
