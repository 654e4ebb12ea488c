package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/atomicfile/atomicfile/internal/disk"
)

const maxLinks = 40 // as Linux

// A target is the directory entry that the caller's name leads to.
type target struct {
	dir
	base   string
	exists bool
	info   disk.Info
}

var errDirectory = because(ErrNotReplaceable, syscall.EISDIR)

// locateFile finds the entry that a write should replace.
func (c *call) locateFile() (*target, error) { return c.locateIn(c.openParent) }

// locateIn is locateFile with a choice of how to open directories.
func (c *call) locateIn(open func(string) (dir, error)) (*target, error) {
	t, err := c.locate(!c.NoFollow, true, open)
	if is(err, disk.ErrWriteOnly, disk.ErrDescriptor) {
		err = because(ErrNotReplaceable, err)
	}
	return t, err
}

// locate finds the entry that the kernel would for c.name. So it never cleans
// the path: "link/.." is not ".".
func (c *call) locate(follow, file bool, open func(string) (dir, error)) (*target, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	path, mustBeDir := c.name, false
	for range maxLinks + 1 {
		above, base, slash := split(path)
		if mustBeDir = mustBeDir || slash || base == ".."; mustBeDir && file {
			return nil, errDirectory
		}
		var err error
		if base == "" || base == ".." {
			if above, base, err = c.nameOf(above + base); err != nil {
				return nil, err
			}
		}
		t := &target{base: base}
		if t.dir, err = open(above); err != nil {
			return nil, err
		}
		if err = t.stat(); err == nil && follow && t.isLink() {
			path, err = t.follow()
		} else if err == nil && mustBeDir && t.exists && !t.info.Mode.IsDir() {
			err = disk.ErrNotDir
		} else if err == nil {
			return t, nil
		}
		if t.Close(); err != nil {
			return nil, err
		}
	}
	return nil, syscall.ELOOP
}

// stat looks at the entry afresh.
func (t *target) stat() (err error) {
	t.info, err = t.lstat(t.base)
	t.exists = err == nil
	return ignore(err, fs.ErrNotExist)
}

func (t *target) isLink() bool { return t.exists && t.info.Mode&fs.ModeSymlink != 0 }

// follow returns the path that the link t names.
func (t *target) follow() (string, error) {
	if err := t.trust(t.info); err != nil {
		return "", err
	}
	text, err := retried(t.call, t.base, t.Readlink)
	switch {
	case is(err, fs.ErrNotExist, syscall.EINVAL): // no longer a link: look again
		return t.path + t.base, nil
	case err != nil || filepath.VolumeName(text) != "":
		return text, err
	case text != "" && os.IsPathSeparator(text[0]):
		return filepath.VolumeName(t.path) + text, nil
	}
	return t.path + text, nil
}

// nameOf finds the parent and the name of a directory spelled as "." or "..".
func (c *call) nameOf(path string) (above, base string, err error) {
	d, err := c.openDir(asDir(path))
	if err != nil {
		return "", "", err
	}
	defer d.Close()
	self, err := d.Lstat(".")
	if err != nil {
		return "", "", err
	}
	parent, err := c.openDir(asDir(asDir(path) + ".."))
	if err != nil {
		return "", "", err
	}
	defer parent.Close()
	for e, err := range parent.List() {
		if err != nil {
			return "", "", err
		} else if !e.Type.IsDir() {
			continue
		}
		if info, err := parent.Lstat(e.Name); err == nil && info.ID == self.ID {
			return parent.path, e.Name, nil
		}
	}
	return "", "", invalid("the directory has no name in a parent")
}

// split is [filepath.Split] after taking off any trailing "/" and "/.", and
// reports whether there was one. The base of "." and of "/" is empty.
func split(path string) (above, base string, slash bool) {
	for {
		if above, base = filepath.Split(path); base != "" && base != "." {
			if runtime.GOOS == "windows" && strings.Trim(base, ". ") != "" {
				base = strings.TrimRight(base, ". ") // as Win32 does
			}
			return above, base, slash
		}
		if len(above) <= len(filepath.VolumeName(above))+1 {
			return above, "", true
		}
		path, slash = above[:len(above)-1], true
	}
}

// foldName returns the same for names that this system usually takes for one.
func foldName(name string) string {
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		return strings.ToLower(name)
	}
	return name
}

// asDir returns path in the form that a name can be appended to.
func asDir(path string) string {
	if path == "" || os.IsPathSeparator(path[len(path)-1]) || strings.HasSuffix(path, ":") && path == filepath.VolumeName(path) {
		return path
	}
	return path + string(filepath.Separator)
}

// tidy is [filepath.Clean] where that cannot change what path means.
func tidy(path string) string {
	if _, _, slash := split(path); slash || strings.Contains("/"+filepath.ToSlash(path)+"/", "/../") {
		return path
	}
	return filepath.Clean(path)
}
