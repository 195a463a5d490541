"""The seccomp filter of the sandbox. Resource limits bind one process, and the limit on processes spares root."""

import errno
import struct

# By processor: its audit number, clone, and the calls that are refused outright. In order, those are clone3,
# unshare, memfd_create, shmget, msgget, semget, add_key, request_key, keyctl, io_uring_setup, and fork and vfork.
PROCESSORS = {
    "x86_64": (0xC000003E, 56, (435, 272, 319, 29, 68, 64, 248, 249, 250, 425, 57, 58)),
    "aarch64": (0xC00000B7, 220, (435, 97, 279, 194, 186, 190, 217, 218, 219, 425)),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_BITS, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS
_CLONE_THREAD, _X32 = 0x10000, 0x40000000


def one_process(processor: str) -> bytes:
    """Allows threads, but no other process, no memory outside this one, and no keyring."""
    architecture, clone, refused = PROCESSORS[processor]
    refuse = (_RETURN, 0, 0, _REFUSE)
    # An instruction is its operation, how many to skip if true and if false, and its operand.
    program = [
        *[(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), refuse],
        *[(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), refuse],
        *(step for number in refused for step in [(_IF_EQUAL, 0, 1, number), refuse]),
        *[(_IF_EQUAL, 0, 3, clone), (_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_BITS, 1, 0, _CLONE_THREAD), refuse],
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in program)
