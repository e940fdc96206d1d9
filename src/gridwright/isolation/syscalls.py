"""The seccomp filter, which closes the ways around the caps.

RLIMIT_NPROC does not bind root, RLIMIT_AS is counted for each process, and an ordinary user may have no cgroup.
Refusing every new process makes both caps hold for any user.
"""

import errno
import platform
import struct

from gridwright.errors import InputError

AUDIT_ARCHES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each call's number on those two machines.
REFUSED: dict[str, tuple[int, int | None]] = {
    # More processes or threads.
    "clone": (56, 220),
    "fork": (57, None),
    "vfork": (58, None),
    "io_uring_setup": (425, 425),
    # Memory that is outside the address space.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "mq_open": (240, 180),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "vmsplice": (278, 75),
    # A namespace in which to mount a disk with no cap.
    "unshare": (272, 97),
    "setns": (308, 268),
    # Cancelling the signal that ends the code if we die.
    "prctl": (157, 167),
    # The user's keyrings, and the kernel's own state.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "syslog": (103, 116),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}

# From linux/bpf_common.h and linux/seccomp.h.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_OFFSET, _ARCH_OFFSET, _FIRST_ARGUMENT_OFFSET = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_X32_CALLS, _CLONE3, _CLONE_THREAD = 0x40000000, 435, 0x10000


def seccomp_program(*, threads: bool) -> bytes:
    """Classic BPF, as bubblewrap's --seccomp reads it. A call in another ABI has other numbers, so it is refused."""
    if (machine := platform.machine()) not in AUDIT_ARCHES:
        raise InputError(f"Models' code can be confined on {' and '.join(AUDIT_ARCHES)}, and this is {machine}.")
    column = list(AUDIT_ARCHES).index(machine)
    allow, refuse = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _FAIL_WITH | errno.EPERM)
    # An instruction is (operation, how many to skip if true, how many if false, operand).
    program = [(_LOAD, 0, 0, _ARCH_OFFSET), (_IF_EQUAL, 1, 0, AUDIT_ARCHES[machine]), refuse]
    program += [(_LOAD, 0, 0, _NUMBER_OFFSET), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse]
    # A filter cannot read clone3's flags. Told that there is no such call, the C library uses clone.
    program += [(_IF_EQUAL, 0, 1, _CLONE3), (_RETURN, 0, 0, _FAIL_WITH | errno.ENOSYS)]
    for name, numbers in REFUSED.items():
        if (number := numbers[column]) is None:
            continue
        answer = [refuse]
        if name == "clone" and threads:
            answer = [(_LOAD, 0, 0, _FIRST_ARGUMENT_OFFSET), (_IF_ANY_BIT, 0, 1, _CLONE_THREAD), allow, refuse]
        program += [(_IF_EQUAL, 0, len(answer), number), *answer]
    program.append(allow)
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
