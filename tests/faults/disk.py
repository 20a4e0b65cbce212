"""Making this process's Nth write fail, be it SQLite's own system call or Python's."""

import _sqlite3
import ctypes
import os
from contextlib import ExitStack
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_ssize_t, c_void_p
from unittest import mock

import pytest

_WRITE = (c_ssize_t, c_int, c_void_p, c_size_t)
_SQLITE_CALLS = {
    b"write": _WRITE,
    b"pwrite": (*_WRITE, c_int64),
    b"pwrite64": (*_WRITE, c_int64),
    b"ftruncate": (c_int, c_int, c_int64),
    b"unlink": (c_int, c_char_p),
}
_PYTHON_CALLS = ("write", "pwrite", "fsync", "replace", "rename", "unlink")


class _Vfs(ctypes.Structure):
    """sqlite3_vfs, whose system calls can be replaced for just this purpose."""

    _fields_ = (
        ("numbers", c_int * 3),
        ("earlier_members", c_void_p * 16),
        ("set_system_call", CFUNCTYPE(c_int, c_void_p, c_char_p, c_void_p)),
        ("get_system_call", CFUNCTYPE(c_void_p, c_void_p, c_char_p)),
    )


class Disk:
    def __init__(self):
        self.mend()

    def fail(self, at, error, lasts=True, first=lambda: None):
        """If the failure `lasts`, the files stay as a crash at that write would leave them."""
        self.writes, self.has_failed = 0, False
        self._at, self._error, self._lasts, self._first = at, error, lasts, first

    def mend(self):
        self.fail(0, 0)

    def _refuses(self):
        self.writes += 1
        if self.writes == self._at:
            self._first()
            self.has_failed = bool(self._error)
            return self.has_failed
        return self.has_failed and self._lasts

    def __enter__(self):
        find = getattr(ctypes.CDLL(getattr(_sqlite3, "__file__", None)), "sqlite3_vfs_find", None)
        if find is None:
            pytest.skip("this Python hides SQLite's functions")
        find.restype = POINTER(_Vfs)
        self._vfs, self._hooks, self._undo = find(None), [], ExitStack()
        for name, signature in _SQLITE_CALLS.items():
            self._hook_sqlite(name, CFUNCTYPE(*signature, use_errno=True))
        for name in _PYTHON_CALLS:
            self._undo.enter_context(mock.patch.object(os, name, self._guarded(getattr(os, name))))
        return self

    def __exit__(self, *_):
        self._undo.close()

    def _hook_sqlite(self, name, prototype):
        vfs = self._vfs.contents
        if not (address := vfs.get_system_call(self._vfs, name)):
            return
        real = prototype(address)

        def call(*arguments):
            if not self._refuses():
                return real(*arguments)
            ctypes.set_errno(self._error)
            return -1

        self._hooks.append(hook := prototype(call))
        vfs.set_system_call(self._vfs, name, ctypes.cast(hook, c_void_p))
        self._undo.callback(vfs.set_system_call, self._vfs, name, address)

    def _guarded(self, real):
        def call(*arguments, **options):
            if self._refuses():
                raise OSError(self._error, os.strerror(self._error))
            return real(*arguments, **options)

        return call
