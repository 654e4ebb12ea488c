// Package leftover finds what writers have left in a directory, and removes
// what holds nothing saved. It owns the one listing that Recover and Clear
// share, and collects their report and their errors.
package leftover

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/atomicfile/atomicfile/internal/disk"
	"github.com/atomicfile/atomicfile/internal/entry"
	"github.com/atomicfile/atomicfile/internal/errs"
	"github.com/atomicfile/atomicfile/internal/lockfile"
	"github.com/atomicfile/atomicfile/internal/names"
)

// An Entry is a leftover.
type Entry struct {
	Name names.Name
	Type fs.FileMode
}

// A Report has the fields of the one that package atomicfile documents.
type Report struct {
	Promoted, Removed, Kept, Busy, Skipped []string
}

// A Pass is one call's work on leftovers.
type Pass struct {
	Call   *entry.Call
	Dry    bool // report, but change nothing
	Report Report

	parser names.Parser
	errs   []error
}

// NewPass starts a pass that knows the patterns in c's options.
func NewPass(c *entry.Call) (*Pass, error) {
	parser, err := names.NewParser(c.Opts.Backups, c.Opts.Temps)
	return &Pass{Call: c, parser: parser}, err
}

// Fail records an error, unless it is nil, under the given path.
func (p *Pass) Fail(path string, err error) {
	if err != nil {
		p.errs = append(p.errs, p.Call.For(path).Fail(err))
	}
}

// Denied reports whether err means that the call may not do something, or not
// now, rather than that the disk has failed.
func (p *Pass) Denied(err error) bool {
	// A tree that is being deleted says "exists" while someone writes in it.
	return errs.Is(err, fs.ErrPermission, fs.ErrExist, disk.ErrReadOnly, disk.ErrMountPoint) || p.Call.Opts.Transient(err)
}

// FailOrSkip is Fail for mere tidying, which is no reason to refuse to start.
// If that was denied it is reported as skipped, and if it is too late, not at all.
func (p *Pass) FailOrSkip(path string, err error) {
	if p.Denied(err) {
		p.Report.Skipped = append(p.Report.Skipped, path)
		return
	}
	p.Fail(path, errs.Ignore(err, fs.ErrNotExist))
}

// TryLock takes an entry's lock if it is free. A dry pass only foretells that.
func (p *Pass) TryLock(lock *lockfile.Lock) error {
	if p.Dry {
		return lock.Foretell()
	}
	return lock.Try()
}

// Err returns the errors so far, joined.
func (p *Pass) Err() error { return errors.Join(p.errs...) }

// Record adds an entry of d to one of the report's lists, and logs the step.
func (p *Pass) Record(list *[]string, step string, d entry.Dir, name string) {
	*list = append(*list, d.Join(name))
	p.Call.Log(step, name)
}

// A Listing is the leftovers of one directory.
type Listing struct {
	Entries     []Entry
	ignoresCase bool
}

// Key returns the same for two names that the directory takes for one.
func (l Listing) Key(name string) string {
	if l.ignoresCase {
		return strings.ToLower(name)
	}
	return name
}

// Of returns the leftovers that belong to the entry base.
func (l Listing) Of(base string) Listing {
	l.Entries = slices.DeleteFunc(slices.Clone(l.Entries), func(e Entry) bool {
		isOwner := func(name string) bool { return l.Key(name) == l.Key(e.Name.Owner) }
		return !isOwner(base) && (!e.Name.Kind.Disposable() || !slices.ContainsFunc(names.Owners(base), isOwner))
	})
	return l
}

// Scan lists d. It returns the leftovers, and shows each other entry to ordinary.
func (p *Pass) Scan(d entry.Dir, ordinary func(disk.Entry)) (Listing, error) {
	var found []Entry
	isLeftover := map[string]bool{}
	for e, err := range d.Raw.List() {
		if err != nil {
			return Listing{}, err
		}
		if name := p.parser.Parse(e.Name); fits(name, e.Type) {
			found = append(found, Entry{name, e.Type})
			isLeftover[e.Name] = true
		} else {
			ordinary(e)
		}
	}
	// On some filesystems macOS keeps the attributes of X in ._X, and removes that with X.
	found = slices.DeleteFunc(found, func(e Entry) bool {
		x, prefixed := strings.CutPrefix(e.Name.Base, "._")
		return prefixed && isLeftover[x] && e.Type.IsRegular()
	})
	ignores, err := ignoresCase(d, found, isLeftover)
	return Listing{found, ignores}, err
}

// ignoresCase asks d for a leftover under another spelling. It can differ from
// one directory to the next, so the system or the filesystem does not tell.
func ignoresCase(d entry.Dir, found []Entry, listed map[string]bool) (bool, error) {
	for _, e := range found {
		name := e.Name.Base
		i := strings.LastIndexFunc(name, func(r rune) bool { return r < utf8.RuneSelf && unicode.IsLetter(r) })
		if i < 0 {
			continue
		}
		other := name[:i] + string(name[i]^('a'-'A')) + name[i+1:]
		_, err := d.Lstat(other)
		if !errors.Is(err, fs.ErrNotExist) {
			return err == nil && !listed[other], errs.Ignore(err, fs.ErrPermission)
		}
		if _, err := d.Lstat(name); !errors.Is(err, fs.ErrNotExist) { // if it has gone, that proved nothing
			return false, errs.Ignore(err, fs.ErrPermission)
		}
	}
	return false, nil
}

// fits reports whether a leftover of this name can have this type. A directory
// that merely has the name of a temp is somebody's own.
func fits(name names.Name, mode fs.FileMode) bool {
	switch name.Kind {
	case names.Ordinary:
		return false
	case names.Retired, names.Staged, names.Next, names.Parked:
		return true
	case names.Kept:
		return mode.IsRegular() || mode.IsDir() && len(name.Base) >= len(names.KeptAs(name.Owner, names.FirstKeptTree))
	case names.Temp, names.Backup:
		return mode.IsRegular() || mode&fs.ModeSymlink != 0
	}
	return mode.IsRegular()
}
