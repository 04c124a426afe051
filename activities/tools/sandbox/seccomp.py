"""A system call filter for what namespaces and resource limits leave open."""

import errno
import platform
import struct

from perdure.errors import Unavailable

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_REFUSED = {
    # These hold memory outside the address space, which is what is capped.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "io_uring_setup": (425, 425),
    # The worker's kernel keyring is inherited across namespaces.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_CALL, _ARCHITECTURE = 0, 4  # Offsets in `struct seccomp_data`.
_FIRST_X32_CALL = 0x40000000
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_REFUSE = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)


def seccomp_filter() -> bytes:
    """Classic BPF. An instruction is: operation, skip if true, skip if false, operand."""
    if platform.machine() not in _ARCHITECTURES:
        raise Unavailable(f"There is no system call filter for {platform.machine()}.")
    column, architecture = _ARCHITECTURES[platform.machine()]
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), _REFUSE]
    program += [(_LOAD, 0, 0, _CALL), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), _REFUSE]
    for numbers in _REFUSED.values():
        program += [(_IF_EQUAL, 0, 1, numbers[column]), _REFUSE]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, _ALLOW])
