package embedded

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"syscall"
)

// An owner is the account that Postgres runs as: this program's own, unless
// that is root, which Postgres refuses.
type owner struct {
	credential *syscall.Credential // nil for this program's own account
}

// findOwner selects the account. For root that is the owner of dataDirectory if it exists, or else user "postgres", or else
// user "nobody".
func findOwner(dataDirectory string) (owner, error) {
	if os.Geteuid() != 0 {
		return owner{}, nil
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(dataDirectory, &stat); err == nil && stat.Uid != 0 {
		return owner{&syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}}, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return owner{}, fmt.Errorf("find an account for Postgres, which does not run as root: %w", err)
	}
	uid, uidErr := strconv.ParseInt(account.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(account.Gid, 10, 64)
	return owner{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, errors.Join(uidErr, gidErr)
}

// getChildPath returns the path by which a child process opens dataDirectory. Another account may have no access to an
// ancestor such as /root, so the path goes through inherited file descriptor 3 and no permission has to change.
func (o owner) getChildPath(dataDirectory string) string {
	if o.credential != nil && runtime.GOOS == "linux" {
		return "/proc/self/fd/3"
	}
	return dataDirectory
}

func (o owner) mkdir(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil || o.credential == nil {
		return err
	}
	return os.Chown(path, int(o.credential.Uid), int(o.credential.Gid))
}

// writeFile writes the file name in dir and gives it to the owner. It does not follow a symbolic link out of dir.
func (o owner) writeFile(dir, name string, text []byte) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.WriteFile(name, text, 0o600); err != nil || o.credential == nil {
		return err
	}
	return root.Chown(name, int(o.credential.Uid), int(o.credential.Gid))
}
