package proc

import (
	"errors"
	"io/fs"
	"runtime"

	"golang.org/x/sys/unix"
)

// asOwner runs read, and again as the process's user if it was refused.
// Without CAP_SYS_PTRACE even root may look into a process only when its
// file-system IDs are that process's.
func asOwner(pid int, read func() error) error {
	err := read()
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	owner, statusErr := ReadStatus(pid)
	if statusErr != nil || owner.UID == unix.Geteuid() {
		return err
	}
	return asUser(owner, read)
}

// File-system IDs belong to a thread, so no other goroutine is affected.
func asUser(owner Status, read func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	gid, _ := unix.SetfsgidRetGid(owner.GID)
	uid, _ := unix.SetfsuidRetUid(owner.UID)
	defer func() {
		_, _ = unix.SetfsuidRetUid(uid)
		_, _ = unix.SetfsgidRetGid(gid)
	}()
	if now, _ := unix.SetfsuidRetUid(owner.UID); now != owner.UID { // the call itself never fails
		return fs.ErrPermission
	}
	return read()
}
